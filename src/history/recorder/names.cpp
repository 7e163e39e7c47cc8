#include "src/history/recorder/names.h"

#include <cerrno>
#include <cstdio>
#include <utility>

#include "src/history/recorder/contents.h"
#include "src/history/recorder/kept_links.h"
#include "src/history/recorder/lookup/opening.h"
#include "src/history/recorder/state/arrival.h"
#include "src/history/recorder/state/descriptors.h"
#include "src/history/recorder/state/status.h"
#include "src/history/recorder/target.h"

namespace hkc::history {
namespace {

// Returns 0 or an error number. Only after 0 or ENOENT is the path known to be readable memory.
int look_at_name(At at, struct stat& status) {
  return -sys::call(SYS_newfstatat, at.folder, at.path, &status, AT_SYMLINK_NOFOLLOW);
}

bool is_missing(int error, At at) { return error == ENOENT && at.path != nullptr && at.path[0] != 0; }

bool resolve_name(Session& session, At at, ResolvedPath& path) {
  return is_recorded(session, path, path.of_name(at), at.path);
}

// A hard link keeps the file as it is, so its record is not urgent. A copy stands for bytes that are
// destroyed.
void keep_file(Session& session, Pending& pending, const ResolvedPath& path, const struct stat& status) {
  const FileState before = state_of(status);
  const uint64_t bytes = std::min<uint64_t>(status.st_size, status.st_blocks * 512) + 1;
  const auto name = new_kept_name(status);
  const RecordView record{Action::removed, path.view(), name.view(), before};
  Log& log = session.log();
  if (!session.make_room(path.view(), before, bytes, false)) return;
  if (log.keep_link(path.c_str(), name.view()) == 0) {
    if (status.st_nlink > 1) mark_kept_link(log.folder_fd(), status, kept_path(log.epoch(), name.view()));
    session.add_for(pending, record, bytes);
    return;
  }
  if (!session.make_room(path.view(), before, bytes, true)) return;
  const int error = aside_with_room(-1, [&] {
    const OpenedAt source(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
    return source.error() != 0 ? source.error() : log.keep_copy(source.get(), 0, status.st_size, name.view());
  });
  if (error != 0) return session.lose(path.view(), before, "it could not be linked or copied", error);
  if (session.add_for(pending, record, bytes)) session.sync();
}

bool was_made_in_epoch(const ResolvedPath& path, const struct stat& status) {
  const KnownFile* file = Session::files().find(status);
  return file != nullptr && file->is_new && file->name == path.hash();
}

// Another process's bytes must not be discarded with the job's.
bool may_hold_others_appends(const struct stat& status) {
  const KnownFile& file = *Session::files().find(status);
  return S_ISREG(status.st_mode) && file.uses == kAppends && file.tally != nullptr &&
         std::cmp_not_equal(file.tally->appended_to - file.tally->appended_from, status.st_size);
}

void record_removal(Session& session, Pending& pending, const ResolvedPath& path, const struct stat& status) {
  RecordView record{.action = Action::removed, .path = path.view(), .before = state_of(status)};
  if (S_ISDIR(status.st_mode)) Session::work().forget_folders();
  if (was_made_in_epoch(path, status) && !may_hold_others_appends(status)) {
    // The inode's number may soon be another file's.
    Session::files().find(status)->name = 0;
    record.action = Action::discarded;
  } else if (S_ISREG(status.st_mode)) {
    return keep_file(session, pending, path, status);
  } else if (S_ISLNK(status.st_mode)) {
    auto& target = Session::work().data;
    const long size = sys::call(SYS_readlink, path.c_str(), target.data(), PATH_MAX);
    if (size < 0) return;
    record.other = {target.data(), static_cast<size_t>(size)};
  }
  session.add_for(pending, record);
}

void record_new_file(Session& session, Pending& pending, const ResolvedPath& path) {
  const Tallies::Issued issued = Session::tallies().issue(session.log());
  const uint8_t use = use_of(pending.change.flags);
  if (!session.add_for(pending,
                       {Action::created, path.view(), issued.id, {.mode = S_IFREG}, issued.index, use}))
    return;
  pending.new_name = path.hash();
  pending.by_guest = session.is_guest();
  hold_tally(pending, *issued.tally);
}

// By this a restart knows the job's link from one that has taken its place.
void record_target(Session& session, At at, const struct stat& status) {
  ResolvedPath& path = Session::work().path;
  if (!resolve_name(session, at, path) || !session.lock_log()) return;
  auto& target = Session::work().data;
  const long size = sys::call(SYS_readlink, path.c_str(), target.data(), PATH_MAX);
  if (size > 0)
    session.add({Action::touched, path.view(), {target.data(), static_cast<size_t>(size)}, state_of(status)});
}

void note_new_name(Session& session, const Pending& pending) {
  struct stat status = {};
  if (look_at_name(pending.change.at, status) != 0) return;
  // A second link leads to a file that was there before. A first is that of an O_TMPFILE.
  if (!S_ISDIR(status.st_mode) && status.st_nlink != 1) return;
  NewFile{.status = status, .name = pending.new_name}.add_to(Session::files());
  if (S_ISLNK(status.st_mode)) record_target(session, pending.change.at, status);
}

// After a removal has failed, the file has both its name and the kept link.
void mark_needless_link(Session& session, const Change& change) {
  struct stat status = {};
  if (look_at_name(change.kind == Change::Kind::rename ? change.to : change.at, status) != 0) return;
  if (!S_ISREG(status.st_mode) || status.st_nlink != 2) return;
  Log& log = session.log();
  const KeptLinks links = find_kept_links(log.folder_fd(), status);
  if (links.count > count_marked_links(log.folder(), status))
    mark_kept_link(log.folder_fd(), status, links.latest);
}

// The file comes from a place that is left alone, or goes to one.
void record_crossing(Session& session, Pending& pending, bool leaves, const struct stat& source) {
  if (leaves) return record_removal(session, pending, Session::work().path, source);
  session.add_for(pending, {.action = Action::created,
                            .path = Session::work().other.view(),
                            .before = {.mode = source.st_mode & S_IFMT}});
}

}  // namespace

void protect_open(Session& session, Pending& pending) {
  const Change& change = pending.change;
  struct stat status = {};
  int error = look_at_name(change.at, status);
  const bool creates = (change.flags & O_CREAT) != 0;
  if (error == 0 && creates && (change.flags & O_EXCL) != 0) return;
  const bool follows_link = error == 0 && S_ISLNK(status.st_mode) && (change.flags & O_NOFOLLOW) == 0;
  if (follows_link) error = -sys::call(SYS_newfstatat, change.at.folder, change.at.path, &status, 0);
  if (error == 0 && (use_of(change.flags) != 0 || (change.flags & O_TRUNC) != 0))
    return protect_contents(session, pending);
  if (!creates || !is_missing(error, change.at)) return;
  ResolvedPath& path = Session::work().path;
  error = follows_link ? path.of_new_file(change.at) : path.of_name(change.at);
  if (is_recorded(session, path, error, change.at.path) && session.lock_log())
    record_new_file(session, pending, path);
}

void protect_create(Session& session, Pending& pending) {
  const At at = pending.change.at;
  struct stat status = {};
  ResolvedPath& path = Session::work().path;
  if (!is_missing(look_at_name(at, status), at) || !resolve_name(session, at, path) || !session.lock_log())
    return;
  const At from = pending.change.to;
  ResolvedPath& source = Session::work().other;
  const bool is_link = from.path != nullptr && look_at_name(from, status) == 0 && S_ISREG(status.st_mode) &&
                       source.of_name(from) == 0;
  if (session.add_for(pending, {Action::created, path.view(), is_link ? source.view() : ""}))
    pending.new_name = path.hash();
}

void protect_remove(Session& session, Pending& pending) {
  const At at = pending.change.at;
  struct stat status = {};
  ResolvedPath& path = Session::work().path;
  if (look_at_name(at, status) == 0 && resolve_name(session, at, path) && session.lock_log())
    record_removal(session, pending, path, status);
}

void protect_rename(Session& session, Pending& pending) {
  const Change& change = pending.change;
  struct stat source = {};
  struct stat replaced = {};
  if (look_at_name(change.at, source) != 0) return;
  const int error = look_at_name(change.to, replaced);
  const bool exchanges = (change.flags & RENAME_EXCHANGE) != 0;
  const bool is_same_file = source.st_ino == replaced.st_ino && source.st_dev == replaced.st_dev;
  if (error == 0 ? is_same_file || (change.flags & RENAME_NOREPLACE) != 0
                 : exchanges || !is_missing(error, change.to))
    return;

  ResolvedPath& from = Session::work().path;
  ResolvedPath& to = Session::work().other;
  const int from_error = from.of_name(change.at);
  const int to_error = to.of_name(change.to);
  const bool from_is_recorded = is_recorded(session, from, from_error, change.at.path);
  const bool to_is_recorded = is_recorded(session, to, to_error, change.to.path);
  if (!S_ISREG(source.st_mode)) Session::work().forget_folders();
  if (from_error != 0 || to_error != 0 || !(from_is_recorded || to_is_recorded) || !session.lock_log())
    return;

  if (error == 0 && !exchanges && to_is_recorded) record_removal(session, pending, to, replaced);
  // An old folder can't be kept as a file can, so it is brought back from wherever it went.
  const bool is_old_folder = from_is_recorded && S_ISDIR(source.st_mode) && !was_made_in_epoch(from, source);
  if (from_is_recorded != to_is_recorded && !exchanges && !is_old_folder)
    return record_crossing(session, pending, from_is_recorded, source);
  session.add_for(
      pending, {exchanges ? Action::exchanged : Action::renamed, from.view(), to.view(), state_of(source)});
  if (KnownFile* file = Session::files().find(source); file != nullptr && file->name == from.hash())
    file->name = to.hash();
}

void note_new_file(const Pending& pending, int fd) {
  NewFile file{.generation = pending.generation,
               .name = pending.new_name,
               .uses = use_of(pending.change.flags),
               .tally = pending.tally};
  // A spawned child's open gives no descriptor here. And another process may have been first.
  if (!identify(fd, file.status) || file.status.st_size != 0) return;
  file.tally->inode = file.status.st_ino;
  if (!arrival.offer(file)) {
    const Session session;
    if (session.has_turn() && file.generation == recorder_status.generation) file.add_to(Session::files());
  }
  if (pending.by_guest || file.uses == 0) return;
  descriptors::store(fd, file.generation,
                     {.tally = file.tally,
                      .appends = file.uses == kAppends,
                      .is_new = true,
                      .shares_disk = Session::is_on_historys_disk(file.status)});
}

void finish_name_change(Session& session, Pending& pending, long result) {
  if (result < 0 && !session.lock_log()) return;
  if (pending.generation != recorder_status.generation) return;
  if (result < 0) {
    while (pending.frame_count > 0)
      session.add({.action = Action::cancelled, .number = pending.frames[--pending.frame_count]});
    mark_needless_link(session, pending.change);
  } else if (pending.change.kind == Change::Kind::create) {
    note_new_name(session, pending);
  }
}

}  // namespace hkc::history
