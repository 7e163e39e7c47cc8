#include "src/history/unseen/watch.h"

#include <sys/resource.h>

#include <algorithm>
#include <climits>

#include "src/base/hash.h"
#include "src/history/recorder/epochs.h"
#include "src/history/recorder/recorder.h"
#include "src/history/unseen/listing/leftovers.h"
#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

constexpr size_t kMostEntries = 4096;
constexpr size_t kMostMentions = 1024;

using WatchedPath = sys::FixedText<PATH_MAX>;

// Empty if nothing is recorded.
WatchedPath watch_folder() {
  uint64_t epoch = 0;
  return current_epoch(epoch) ? WatchedPath("{}/{}/{}", current_folder(), epoch, kWatchFolder)
                              : WatchedPath();
}

// A watch's name is this and a pid, which means nothing on another machine or in another namespace.
sys::FixedText<32> pid_space() {
  char boot[64];
  struct stat space{};
  sys::call(SYS_stat, "/proc/self/ns/pid", &space);
  const std::string_view id = sys::read_proc("/proc/sys/kernel/random/boot_id", boot);
  return sys::FixedText<32>("{}.", sys::in_hex(hash_bytes(id.data(), id.size(), space.st_ino).low));
}

WatchedPath watch_file(const WatchedPath& folder, pid_t pid) {
  return WatchedPath("{}/{}{}", folder.view(), pid_space().view(), pid);
}

// Without symbolic links, as the log has its paths. Empty if there is no such file.
WatchedPath real_path(const char* path) {
  const sys::RawFile file(path, O_PATH);
  if (!file) return {};
  char name[PATH_MAX];
  const sys::FixedText<48> link("/proc/thread-self/fd/{}", file.get());
  const long size = sys::call(SYS_readlink, link.c_str(), name, sizeof name);
  return size > 0 && name[0] == '/' ? WatchedPath("{}", std::string_view(name, size)) : WatchedPath();
}

WatchedPath joined(std::string_view folder, std::string_view name) {
  return WatchedPath("{}/{}", folder == "/" ? "" : folder, name);
}

// The same for an absolute path whose last part need not exist.
WatchedPath real_place(const WatchedPath& path) {
  if (const WatchedPath real = real_path(path.c_str()); !real.view().empty()) return real;
  const size_t name = path.view().rfind('/') + 1;
  const WatchedPath folder = real_path(WatchedPath("{}", path.view().substr(0, name)).c_str());
  return folder.view().empty() ? folder : joined(folder.view(), path.view().substr(name));
}

WatchedPath resolve(std::string_view directory, std::string_view path) {
  return real_place(path.starts_with('/') ? WatchedPath("{}", path) : joined(directory, path));
}

// Storing dirties pages too, so the last entry is written twice.
bool store_start(int fd, uint64_t offset, pid_t parent, bool is_own) {
  return std::ranges::all_of(std::array{false, is_own}, [&](bool counts) {
    const auto entry =
        entry_for({sys::kernel_clock(CLOCK_REALTIME_COARSE), parent,
                   counts ? dirtied_blocks(RUSAGE_SELF) + dirtied_blocks(RUSAGE_CHILDREN) : 0});
    return sys::write_at(fd, entry.c_str(), entry.view().size() + 1, offset) == 0;
  });
}

bool store(const WatchedPath& folder, pid_t pid, pid_t parent, std::string_view listing) {
  sys::call(SYS_mkdir, folder.c_str(), 0700);
  const long fd =
      sys::call(SYS_open, watch_file(folder, pid).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (fd < 0) return false;
  const bool stored = sys::write_at(fd, listing.data(), listing.size(), 0) == 0 &&
                      sys::call(SYS_fsync, fd) == 0 &&
                      store_start(fd, listing.size(), parent, parent != sys::own_pid());
  sys::call(SYS_close, fd);
  return stored;
}

void record_as_lost(const void*, std::string_view path, std::string_view program) {
  if (is_left_alone(path)) return;
  const WatchedPath reason("it changed while {} ran, whose changes hkc can't see", program);
  note_lost(path.data(), reason.c_str());
}

// The child may have written its outputs up to now, so their times are the job's, as if it had set them.
void claim_outputs(const WatchedPath& file) {
  sys::MappedVector<char> text;
  sys::read_proc(file.c_str(), text);
  for (std::string_view listing = text.bytes(); !listing.empty();) {
    const ListingEntry entry = take_entry(listing);
    struct stat status{};
    if (entry.kind != ListingEntry::output || sys::call(SYS_lstat, entry.path.data(), &status) != 0 ||
        stamp_of(status, entry.kind) == entry.stamp)
      continue;
    begin({.kind = Change::Kind::attributes, .at = {.path = entry.path.data()}, .sets_times = true});
    end(0);
  }
}

[[gnu::noinline]] void settle_in(const WatchedPath& folder, uint64_t blocks) {
  sys::for_each_name(folder.c_str(), [&](std::string_view name) {
    const sys::FixedText<32> space = pid_space();
    if (!name.starts_with(space.view())) return;
    if (sys::call(SYS_kill, sys::to_number(name.substr(space.view().size())), 0) != -ESRCH) return;
    const WatchedPath file = joined(folder.view(), name);
    if (const auto writer = find_writer_elsewhere(file.c_str(), sys::own_pid(), blocks);
        !writer.view().empty())
      note_lost(nullptr, WatchedPath("{} has written files that hkc can't see", writer.view()).c_str());
    claim_outputs(file);
    if (find_changes(file.c_str(), record_as_lost, nullptr)) sys::call(SYS_unlink, file.c_str());
  });
}

bool may_be_in_path(char letter) {
  return static_cast<unsigned char>(letter) > ' ' &&
         std::string_view("\"'`<>|&;:,=()[]{}$*?%\\\x7f").find(letter) == std::string_view::npos;
}

}  // namespace

Watch::Watch(const char* program) {
  append_entry(listing_, {.kind = ListingEntry::program, .path = program});
  directory_.append(real_path(".").view());
}

void Watch::change_directory(const char* path) {
  const WatchedPath directory = resolve(directory_.bytes(), path);
  directory_.clear();
  directory_.append(directory.view());
}

void Watch::add_argument(std::string_view argument) {
  if (argument.empty() || argument.size() >= PATH_MAX) return;
  list(resolve(directory_.bytes(), argument).view());
  // As in --output=FILE or of=FILE.
  if (const size_t equals = argument.find('='); equals < argument.size() - 1)
    list(resolve(directory_.bytes(), argument.substr(equals + 1)).view());
}

// Folders are left out. Those that a variable names are mostly large, and shared with other jobs.
void Watch::add_mentions(std::string_view text) {
  for (size_t slash = 0; mentions_ < kMostMentions && (slash = text.find('/')) != std::string_view::npos;) {
    size_t from = slash;
    while (from > 0 && may_be_in_path(text[from - 1])) --from;
    const size_t to = std::find_if_not(text.begin() + slash, text.end(), may_be_in_path) - text.begin();
    const std::string_view word = text.substr(from, to - from);
    text.remove_prefix(to);
    // Machine code is full of slashes.
    if (word.size() >= PATH_MAX || !(word.starts_with("../") || (word[0] == '/' && word.rfind('/') > 1)) ||
        is_left_alone(
            joined(word[0] == '/' ? "/" : directory_.bytes(), word.substr(word[0] == '/' ? 1 : 0)).view()))
      continue;
    ++mentions_;
    const WatchedPath path = resolve(directory_.bytes(), word);
    if (struct stat status{}; sys::call(SYS_lstat, path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))
      list(path.view());
  }
}

void Watch::add_mentions_in(const char* path) {
  constexpr size_t kMostBytes = 4 << 20;
  sys::MappedVector<char> buffer;
  if (buffer.resize(kMostBytes)) add_mentions(sys::read_proc(path, {buffer.data(), kMostBytes}));
}

// What the child can overwrite through it is saved now, and its growth counts as the job's. Appends can't be
// told from those of others, so they count as changes.
void Watch::add_descriptor(int fd) {
  const long flags = sys::call(SYS_fcntl, fd, F_GETFL);
  struct stat status{};
  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || sys::call(SYS_fstat, fd, &status) != 0) return;
  if (!S_ISREG(status.st_mode) || status.st_nlink == 0) return;
  const WatchedPath path = real_path(sys::FixedText<48>("/proc/thread-self/fd/{}", fd).c_str());
  if ((flags & O_APPEND) != 0) return list(path.view());
  const long offset = (flags & O_ACCMODE) == O_RDWR ? 0 : sys::call(SYS_lseek, fd, 0, SEEK_CUR);
  const auto length = static_cast<uint64_t>(std::max(status.st_size - offset, 0L));
  begin({.kind = Change::Kind::write, .fd = fd, .offset = offset, .length = length});
  end(0);
  add_output(path.view());
}

void Watch::add_fresh_output(const char* path) { add_output(resolve(directory_.bytes(), path).view()); }

// A zero byte must follow `path`.
void Watch::add_output(std::string_view path) {
  struct stat status{};
  sys::call(SYS_lstat, path.data(), &status);
  newest_change_ = std::max(newest_change_, sys::to_nanoseconds(status.st_ctim));
  append_entry(listing_, {stamp_of(status, ListingEntry::output), ListingEntry::output, path});
}

// A zero byte must follow `path`.
void Watch::list(std::string_view path) {
  if (path.empty()) return;
  ++entries_;
  if (is_left_alone(path)) return append_entry(listing_, {.kind = ListingEntry::exempt, .path = path});
  struct stat status{};
  sys::call(SYS_lstat, path.data(), &status);
  if (S_ISDIR(status.st_mode)) {
    folders_to_list_.append({path.data(), path.size() + 1});
    return;
  }
  newest_change_ =
      std::max({newest_change_, sys::to_nanoseconds(status.st_ctim), sys::to_nanoseconds(status.st_atim)});
  append_entry(listing_, {stamp_of(status, ListingEntry::single), ListingEntry::single, path});
}

void Watch::list_folder(const char* path) {
  struct stat status{};
  sys::call(SYS_lstat, path, &status);
  // A folder such as /tmp, or that of the images, changes all the time. Only what the arguments name there is
  // watched.
  const std::string_view history = current_folder();
  const bool is_busy = (status.st_mode & S_ISVTX) != 0 || path == history.substr(0, history.rfind('/'));
  if (is_busy && path != directory_.bytes())
    return append_entry(listing_, {.kind = ListingEntry::exempt, .path = path});
  newest_change_ = std::max(newest_change_, sys::to_nanoseconds(status.st_mtim));
  bool is_whole = entries_ < kMostEntries;
  const auto add_name = [&](std::string_view name) {
    is_whole = is_whole && entries_ < kMostEntries;
    if (is_whole) list(joined(path, name).view());
  };
  if (is_whole && sys::for_each_name(path, add_name) != 0) is_whole = false;
  const ListingEntry::Kind kind = is_whole ? ListingEntry::folder : ListingEntry::single;
  append_entry(listing_, {stamp_of(status, kind), kind, path});
}

// A file's times advance in ticks, and a second change in the same tick would not show.
void Watch::await_clock_tick() const {
  constexpr int64_t kLongestTick = 10 * sys::kMillisecond;
  for (int64_t waited = 0; waited <= kLongestTick; waited += sys::kMillisecond) {
    if (sys::kernel_clock(CLOCK_REALTIME_COARSE) > newest_change_) return;
    sys::nap(sys::kMillisecond);
  }
}

void Watch::start_for_spawn() { start(sys::own_tid(), sys::own_pid()); }

void Watch::start_for_exec() { start(sys::own_pid(), static_cast<pid_t>(sys::call(SYS_getppid))); }

void Watch::start(pid_t pid, pid_t parent) {
  const WatchedPath folder = watch_folder();
  if (folder.view().empty()) return;
  note_unseen_child();
  list(WatchedPath("{}", directory_.bytes()).view());
  // A child may have gone down from the job's own folder, which by default holds the image folder.
  std::string_view job = current_folder();
  for (int level = 0; level < 2; ++level) job = job.substr(0, job.rfind('/'));
  if (!job.empty() && directory_.bytes().starts_with(joined(job, "").view()))
    list(WatchedPath("{}", job).view());
  // Level by level, so that the limit cuts off what lies deepest.
  for (size_t at = 0; at < folders_to_list_.size();) {
    const WatchedPath next("{}", folders_to_list_.data() + at);
    at += next.view().size() + 1;
    list_folder(next.c_str());
  }
  await_clock_tick();
  if (listing_.failed() || folders_to_list_.failed() || !store(folder, pid, parent, listing_.bytes()))
    note_lost(nullptr, "the job ran a program whose changes hkc can't see, and could not watch");
}

void hand_over_watch(pid_t from, pid_t to) {
  const WatchedPath folder = watch_folder();
  if (folder.view().empty()) return;
  const WatchedPath file = watch_file(folder, from);
  if (to == 0) {
    sys::call(SYS_unlink, file.c_str());
  } else {
    sys::call(SYS_rename, file.c_str(), watch_file(folder, to).c_str());
  }
}

void settle_watches(uint64_t blocks) {
  if (const WatchedPath folder = watch_folder(); !folder.view().empty()) settle_in(folder, blocks);
}

uint64_t dirtied_blocks(int who) {
  rusage usage{};
  sys::call(SYS_getrusage, who, &usage);
  return usage.ru_oublock;
}

}  // namespace hkc::history
