#include "src/history/recorder/target.h"

#include <algorithm>
#include <cerrno>
#include <new>

#include "src/history/recorder/kept_links.h"
#include "src/history/recorder/lookup/git_refs.h"
#include "src/history/recorder/lookup/opening.h"
#include "src/sys/io.h"
#include "src/sys/time.h"

namespace hkc::history {

bool is_recorded(Session& session, const ResolvedPath& path, int error, const char* as_given) {
  if (error == 0) {
    if (!Session::places().leave_alone(path.view())) return true;
    if (is_git_ref(path.view()) && session.lock_log()) session.add({Action::ref_changed, path.view()});
    return false;
  }
  const bool call_will_fail = error == ENOENT || error == ENOTDIR || error == EACCES || error == ELOOP;
  if (!call_will_fail && session.lock_log())
    session.give_up(as_given != nullptr ? as_given : "", "its full path could not be found", error);
  return false;
}

bool Target::find(int fd, At at, bool follows_link, bool sets_attributes) {
  fd_ = fd;
  const auto look = [&] {
    looked_ns_ = sys::time_of_day();
    return 0 == (fd >= 0 ? sys::call(SYS_fstat, fd, &status_)
                         : sys::call(SYS_newfstatat, at.folder, at.path, &status_,
                                     follows_link ? 0 : AT_SYMLINK_NOFOLLOW));
  };
  // An image holds the files that have no name.
  if (!look() || (!sets_attributes && !S_ISREG(status_.st_mode)) || status_.st_nlink == 0) return false;
  // It looks again, since the wait for the lock may have been long.
  if (!find_path(at, follows_link, sets_attributes) || !session_.lock_log() || !look()) return false;

  const uint64_t name = Session::work().path.hash();
  file_ = Session::files().find(status_);
  const bool is_known = file_ != nullptr && file_->name != 0 && (file_->name == name || is_deleted_);
  if (is_deleted_ && !find_kept_path()) return false;
  if (!is_known) file_ = Session::files().add(status_, name);
  if (file_ == nullptr) session_.give_up(path(), "memory ran out");
  if (file_ != nullptr) file_->old_end = std::min<uint64_t>(file_->old_end, status_.st_size);
  return file_ != nullptr;
}

bool Target::find_path(At at, bool follows_link, bool sets_attributes) {
  ResolvedPath& resolved = Session::work().path;
  const int error = fd_ >= 0       ? resolved.of_descriptor(fd_)
                    : follows_link ? resolved.of_target(at)
                                   : resolved.of_name(at);
  // A new mode or time moves no git ref.
  if (sets_attributes && error == 0 && is_git_ref(path()) && Session::places().leave_alone(path()))
    return false;
  if (!is_recorded(session_, resolved, error, fd_ >= 0 ? nullptr : at.path)) return false;
  if (passes_as_shared_memory()) return false;
  if (path().ends_with(" (deleted)")) {
    struct stat named = {};
    is_deleted_ = sys::call(SYS_lstat, resolved.c_str(), &named) != 0 || named.st_ino != status_.st_ino;
  } else {
    // NFS gives a file that is deleted while it is open a name of its own.
    is_deleted_ = path().substr(path().rfind('/')).starts_with("/.nfs");
  }
  return true;
}

// A KnownFile with no name stands for one that was only open.
bool Target::passes_as_shared_memory() {
  if (shared_memory_occasion_ == Occasion::none || !may_be_shared_memory(path())) return false;
  const KnownFile* known = Session::files().find(status_);
  if (known != nullptr) return known->name == 0 && shared_memory_occasion_ != Occasion::write;
  if (shared_memory_occasion_ == Occasion::epoch_begins) Session::files().add(status_, 0);
  return true;
}

// The file has lost the name by which it was opened, and has another.
bool Target::find_kept_path() {
  KeptLinks links;
  const int folder = session_.log().folder_fd();
  with_free_descriptors([&] {
    links = find_kept_links(folder, status_);
    return links.count == 0 ? OpenedAt(folder, ".", O_PATH).error() : 0;
  });
  if (links.count != 0) return Session::work().path.assign(session_.log().folder(), links.latest.view()) == 0;
  const bool needs_no_records = (file_ != nullptr && file_->is_new) || !path().ends_with(" (deleted)");
  if (needs_no_records) return false;
  if (find_name_beside()) return !Session::places().leave_alone(path());
  session_.lose(path().substr(0, path().rfind(' ')), state_of(status_),
                "it was written through a name that had been deleted");
  return false;
}

// An O_TMPFILE that has been linked still shows as deleted, in the folder where it was made.
bool Target::find_name_beside() {
  ResolvedPath& folder = Session::work().other;
  if (folder.assign(path().substr(0, path().rfind('/')), "") != 0) return false;
  bool found = false;
  const auto compare = [&](int parent, std::string_view name) {
    struct stat named = {};
    if (found || sys::call(SYS_newfstatat, parent, name.data(), &named, AT_SYMLINK_NOFOLLOW) != 0) return;
    found = named.st_ino == status_.st_ino && named.st_dev == status_.st_dev &&
            Session::work().path.assign(folder.view().substr(0, folder.view().size() - 1), name) == 0;
  };
  with_free_descriptors([&] { return for_each_entry(AT_FDCWD, folder.c_str(), compare); });
  return found;
}

bool Target::recall(int fd) {
  fd_ = fd;
  file_ = sys::call(SYS_fstat, fd, &status_) == 0 ? Session::files().find(status_) : nullptr;
  return file_ != nullptr && file_->tally != nullptr && file_->name != 0 && !was_written_by_another();
}

bool Target::touch(uint8_t uses, uint16_t remarks) {
  // A restart can tell whether that was one of the job's.
  if ((uses & kWrites) != 0 && was_written_by_another()) change_manner();
  if ((uses & ~file_->uses) == 0) return true;
  file_->touched_ns = sys::to_nanoseconds(status_.st_mtim);
  if (((uses | file_->uses) & (kWrites | kAppends)) == (kWrites | kAppends)) change_manner();
  file_->uses |= uses;
  const uint64_t time_ns = (uses & kSetsAttributes) != 0 ? 0 : looked_ns_;
  if (!session_.add({Action::touched, path(), "", state_of(status_), time_ns, uint64_t{uses} | remarks}))
    return false;
  const uint64_t size = status_.st_size;
  return file_->tally != nullptr || (uses & kSetsAttributes) != 0 || start_tally({size, size});
}

void Target::note_future_time(int64_t time_ns) {
  session_.add({Action::touched, path(), "", state_of(status_), static_cast<uint64_t>(time_ns),
                kSetsAttributes | kSetsTimes | kHeld});
}

Hold* Target::hold(Use kind) {
  Hold*& hold = kind == kWrites ? file_->open_hold : file_->map_hold;
  if (hold != nullptr) return hold;
  const Tallies::Issued issued = Session::tallies().issue(session_.log());
  if (issued.id.empty() ||
      !session_.add({Action::held, path(), issued.id, state_of(status_), issued.index, kind}))
    return nullptr;
  return hold = new (issued.tally) Hold;
}

// A restart judges growth differently while a file is appended to. So each change between that and other
// writes has its own record and tally.
void Target::change_manner() {
  if (const Tally* tally = file_->tally; tally != nullptr && (file_->uses & kAppends) != 0) {
    // What others have appended meanwhile can now be destroyed too.
    const uint64_t size = status_.st_size;
    file_->old_end = std::max(file_->old_end, tally->appended_to == size ? tally->appended_from : size);
  }
  file_->uses &= ~(kWrites | kAppends);
  file_->tally = nullptr;
  descriptors::forget(0, UINT_MAX);
}

bool Target::was_written_by_another() const {
  const Tally* tally = file_->tally;
  return (file_->uses & (kWrites | kMaps | kStream)) == kWrites && tally != nullptr &&
         tally->in_flight == 0 &&
         sys::to_nanoseconds(status_.st_mtim) > std::max(tally->last_write_ns + kTickNs, file_->touched_ns);
}

bool Target::start_tally(ByteRange run) {
  const Tallies::Issued issued = Session::tallies().issue(session_.log());
  file_->tally = issued.tally;
  *issued.tally = {.appended_from = run.from, .appended_to = run.to, .inode = status_.st_ino};
  return issued.id.empty() ||
         session_.add({Action::tallied, path(), issued.id, state_of(status_), issued.index});
}

descriptors::Facts Target::facts(uint64_t offset) const {
  const ByteRange saved = Session::files().saved_around(*file_, offset);
  return {.tally = file_->tally,
          .saved_from = saved.from,
          .saved_to = saved.to,
          .old_end = file_->old_end,
          .is_stream = (file_->uses & kStream) != 0,
          .is_new = file_->is_new,
          .shares_disk = Session::is_on_historys_disk(status_)};
}

// Every save takes a sync. The first few are exact, so that a program which rewrites a header has no more
// than that put back. After those they grow, and fastest where the program writes in order.
ByteRange Target::widened(ByteRange range) const {
  constexpr uint32_t kExactSaves = 8;
  constexpr uint64_t kLargestBlock = 1 << 20;
  constexpr uint64_t kFarthestAhead = 64 << 20;
  if (file_->save_count < kExactSaves) return range;
  const uint64_t most = std::max<uint64_t>(Session::room().limit() / 64, 1);
  const uint64_t block =
      std::min({kMostBytesInFrame << std::min<uint32_t>((file_->save_count - kExactSaves) / 4, 8),
                kLargestBlock, most});
  ByteRange wide{range.from / block * block, sys::round_up(std::min(range.to, file_->old_end), block)};
  if (Session::files().first_unsaved(*file_, range).from == file_->last_saved.to)
    wide.to = std::max(wide.to,
                       file_->last_saved.to + std::min({2 * file_->last_saved.size(), kFarthestAhead, most}));
  return wide;
}

void Target::save_for_write(ByteRange range) {
  if (!has_saved(range)) save(widened(range));
}

void Target::save(ByteRange range) {
  // A log is read whole at a restart, and can't give its room back in part.
  const uint64_t longest_log = std::min<uint64_t>(Session::room().limit() / 8, 16 << 20);
  if (has_saved(range)) return;
  ++file_->save_count;
  for (ByteRange part; !(part = Session::files().first_unsaved(*file_, range)).empty();
       range.from = part.to) {
    const uint64_t on_disk = std::min<uint64_t>(part.size(), status_.st_blocks * 512 + kMostBytesInFrame);
    const bool fits_in_frame = part.size() <= kMostBytesInFrame && session_.log().size() < longest_log;
    if (!session_.make_room(path(), state_of(status_), on_disk, true) ||
        !(fits_in_frame ? save_in_frame(part) : save_in_file(part))) {
      file_->old_end = 0;  // It is lost, so there is no use in saving more of it.
      return;
    }
    Session::files().note_saved(*file_, part);
    file_->last_saved = part;
  }
  session_.sync();
}

template <class Work>
int Target::read_aside(const Work& work) const {
  const sys::FixedText<48> by_descriptor("/proc/thread-self/fd/{}", fd_);
  return aside_with_room(fd_, [&] {
    const OpenedAt source(AT_FDCWD, fd_ >= 0 ? by_descriptor.c_str() : Session::work().path.c_str(),
                          O_RDONLY | O_NONBLOCK);
    return source.error() != 0 ? source.error() : work(source.get());
  });
}

bool Target::save_in_frame(ByteRange range) {
  std::string_view data(Session::work().data.data(), range.size());
  const auto read = [&](int fd) {
    // What has just been cut off the file was saved by whoever cut it.
    std::fill_n(Session::work().data.data(), data.size(), 0);
    const int error = sys::read_at(fd, Session::work().data.data(), data.size(), range.from);
    return error == ENODATA ? 0 : error;
  };
  // The program's own descriptor will do, unless it is only for writing, or has O_DIRECT.
  if (const int error = fd_ >= 0 && read(fd_) == 0 ? 0 : read_aside(read)) {
    session_.lose(path(), state_of(status_), "its old contents could not be read", error);
    return false;
  }
  return session_.add({Action::overwritten, path(), "", state_of(status_), range.from, range.size()}, data);
}

bool Target::save_in_file(ByteRange range) {
  const auto name = unique_name();
  Log& log = session_.log();
  log.folder_fd();  // If it has to be opened again, that must happen here, and not aside.
  if (const int error =
          read_aside([&](int fd) { return log.keep_copy(fd, range.from, range.size(), name.view()); })) {
    session_.lose(path(), state_of(status_), "its old contents could not be copied", error);
    return false;
  }
  return session_.add({Action::overwritten, path(), name.view(), state_of(status_), range.from, range.size()},
                      {}, std::min<uint64_t>(range.size(), status_.st_blocks * 512 + 1));
}

}  // namespace hkc::history
