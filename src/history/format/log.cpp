#include "src/history/format/log.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "src/base/hash.h"
#include "src/history/format/copy.h"
#include "src/history/format/size_limit.h"
#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

constexpr int kLogFlags = O_RDWR | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
// Those who pass a stopped holder share a lock on this byte of the lock's file.
constexpr off_t kPassersByte = 2;
constexpr int64_t kEpochPatience = 60 * sys::kSecond;

int set_lock(int fd, short type, off_t byte = 0) {
  const struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
  return -sys::call(SYS_fcntl, fd, F_SETLK, &range);
}

bool is_taken(int error) { return error == EAGAIN || error == EACCES || error == EINTR; }

// Whether a signal or a tracer has stopped any of its threads.
[[gnu::noinline]] bool is_stopped(pid_t process) {
  bool found = false;
  for_each_entry(AT_FDCWD, InnerPath("/proc/{}/task", process).c_str(), [&](int tasks, std::string_view tid) {
    if (found) return;
    const OpenedAt file(tasks, InnerPath("{}/stat", tid).c_str(), O_RDONLY);
    char buffer[64];
    const std::string_view text(buffer, std::max(sys::call(SYS_read, file.get(), buffer, sizeof buffer), 0L));
    const std::string_view after_name = text.substr(text.rfind(')') + 1);
    found = after_name.starts_with(" T") || after_name.starts_with(" t");
  });
  return found;
}

void sync_folder(int folder, const char* path) {
  const OpenedAt opened(folder, path, O_DIRECTORY);
  sys::call(SYS_fsync, opened.get());
}

}  // namespace

uint32_t this_machine() {
  char buffer[36];
  return hash_bytes(sys::read_proc("/proc/sys/kernel/random/boot_id", buffer)).low;
}

int Log::open(std::string_view folder, IfMissing if_missing) {
  close();
  machine_ = this_machine();
  if (folder.size() >= folder_path_.size()) return ENAMETOOLONG;
  std::char_traits<char>::move(folder_path_.data(), folder.data(), folder.size());
  folder_path_[folder.size()] = 0;
  return open_lock(if_missing);
}

int Log::open_folder(IfMissing if_missing) {
  const char* path = folder_path_.data();
  if (if_missing == IfMissing::create) {
    if (const int error = -sys::call(SYS_mkdir, path, 0700); error != 0 && error != EEXIST) return error;
  }
  if (const int error = folder_.adopt(sys::call(SYS_open, path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)))
    return error;
  struct stat status = {};
  if (sys::call(SYS_fstat, folder_.get(), &status) != 0 || status.st_uid != sys::call(SYS_geteuid) ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    folder_.close();
    return EPERM;
  }
  struct statfs system = {};
  on_nfs_ = sys::call(SYS_fstatfs, folder_.get(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
  return 0;
}

int Log::open_lock(IfMissing if_missing) {
  close();
  if (const int error = open_folder(if_missing)) return error;
  const auto open_with = [&](int flags) {
    return lock_.adopt(
        sys::call(SYS_openat, folder_.get(), "lock", O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600));
  };
  int error = open_with(if_missing == IfMissing::create ? O_CREAT : 0);
  // The lock alone may be gone, as after `find -empty -delete`. A restart would still trust the logs.
  bool has_epoch = false;
  if (error == ENOENT) for_each_epoch(folder_.get(), [&](uint64_t) { has_epoch = true; });
  if (has_epoch) error = open_with(O_CREAT);
  if (error == 0 && shows_presence_) show_presence(true);
  return error;
}

void Log::close() {
  for (HeldFd* fd : {&log_, &lock_, &folder_}) fd->close();
}

void Log::forget() {
  for (HeldFd* fd : {&log_, &lock_, &folder_}) fd->forget();
}

int Log::folder_fd() {
  const int error = folder_.is_intact() ? 0 : open_folder(IfMissing::fail);
  return error != 0 ? -error : folder_.get();
}

bool Log::owns_descriptor(int fd) const {
  return std::ranges::any_of(std::array{&log_, &lock_, &folder_},
                             [fd](const HeldFd* held) { return held->get() == fd && held->is_intact(); });
}

// It polls, since a wait in the kernel could make the program's own locks seem to be in a deadlock.
int Log::take_lock(int64_t patience_ns, IfStopped if_stopped) {
  if (struct stat status; !lock_.is_intact(status) || status.st_nlink == 0) {
    if (const int error = open_lock(IfMissing::fail)) return error;
  }
  for (int64_t waited = 0;;) {
    const int error = set_lock(lock_.get(), F_WRLCK);
    has_locks_ = error == 0;
    // Most waits are too short to be worth a look at the holder.
    const bool may_pass = if_stopped == IfStopped::pass && (has_passed_ || waited >= sys::kMillisecond);
    has_passed_ = is_taken(error) && may_pass && pass_stopped_holder();
    if (!is_taken(error) || has_passed_) return 0;
    if (waited >= patience_ns) return ETIMEDOUT;
    const int64_t nap = std::clamp(waited / 8, sys::kMillisecond / 50, 10 * sys::kMillisecond);
    sys::nap(nap);
    waited += nap;
  }
}

bool Log::pass_stopped_holder() {
  struct flock holder = {.l_type = F_WRLCK, .l_len = 1};
  if (sys::call(SYS_fcntl, lock_.get(), F_GETLK, &holder) != 0 || holder.l_type == F_UNLCK ||
      holder.l_pid <= 0 || !is_stopped(holder.l_pid) || set_lock(lock_.get(), F_RDLCK, kPassersByte) != 0)
    return false;
  has_passers_byte_ = true;
  // After a fork the holder shares this descriptor's offset, by which each learns where its frame went.
  log_.close();
  return true;
}

// Until unlock(). False if one is at work.
bool Log::shut_out_passers() {
  return has_passers_byte_ = !is_taken(set_lock(lock_.get(), F_WRLCK, kPassersByte));
}

int Log::lock(int64_t patience_ns, IfStopped if_stopped) {
  if (const int error = take_lock(patience_ns, if_stopped)) return error;
  const int error = catch_up();
  if (error != 0) unlock();
  return error;
}

void Log::show_presence(bool is_child) {
  shows_presence_ = is_child;
  if (lock_.is_intact()) set_lock(lock_.get(), is_child ? F_RDLCK : F_UNLCK, kPresenceByte);
}

void Log::unlock() {
  if (on_nfs_) set_lock(log_.get(), F_UNLCK);
  if (std::exchange(has_passers_byte_, false)) set_lock(lock_.get(), F_UNLCK, kPassersByte);
  if (has_locks_) set_lock(lock_.get(), F_UNLCK);
}

void Log::empty_latest() {
  if (open_latest() == 0) sys::call(SYS_ftruncate, log_.get(), 0);
}

int Log::open_latest() {
  log_.close();
  const int folder = folder_fd();
  if (folder < 0) return -folder;
  std::optional<uint64_t> latest;
  const auto compare = [&](uint64_t epoch) { latest = std::max(latest.value_or(0), epoch); };
  if (const int error = for_each_epoch(folder, compare)) return error;
  if (!latest) return ENOENT;
  epoch_ = *latest;
  size_ = UINT64_MAX;
  return log_.adopt(sys::call(SYS_openat, folder, log_path(epoch_).c_str(), kLogFlags));
}

int Log::catch_up() {
  for (bool is_latest = false;; is_latest = true) {
    // NFS shows other machines' writes to a file only after it is locked, and sends ours when it is unlocked.
    if (on_nfs_ && log_.is_intact()) set_lock(log_.get(), F_WRLCK);
    if (struct stat status; log_.is_intact(status) && status.st_nlink != 0) {
      const uint64_t size = status.st_size;
      // Without locks, an unfinished frame is one that another process is still writing.
      if (size != size_ && !read_end(size) && has_locks_ && shut_out_passers()) {
        if (const int error = drop_unfinished_frame()) return error;
      }
      if (end_.state != LogState::sealed || is_latest) return 0;
    }
    if (is_latest) return ENOENT;
    if (const int error = open_latest()) return error;
  }
}

// It looks again, since a passer may have finished the frame meanwhile.
int Log::drop_unfinished_frame() {
  struct stat status = {};
  if (const int error = -sys::call(SYS_fstat, log_.get(), &status)) return error;
  return read_end(status.st_size) ? 0 : repair();
}

bool Log::read_end(uint64_t size) {
  size_ = size;
  end_ = {.state = size == 0 ? LogState::given_up : LogState::open};
  FrameEnd end;
  if (size < sizeof end || sys::read_at(log_.get(), &end, sizeof end, size - sizeof end) != 0 ||
      end.check != end.checksum())
    return size == 0;
  end_ = end;
  return true;
}

int Log::repair() {
  if (size_ == 0) return 0;
  const long mapped = sys::call(SYS_mmap, 0, size_, PROT_READ, MAP_PRIVATE, log_.get(), 0);
  if (mapped < 0) return -mapped;
  const std::string_view bytes(reinterpret_cast<const char*>(mapped), size_);
  uint64_t whole = 0;
  while (const std::optional<Frame> frame = frame_at(bytes, whole)) whole = frame->next;
  sys::call(SYS_munmap, mapped, size_);
  if (whole == size_) return 0;
  if (const int error = -sys::call(SYS_ftruncate, log_.get(), whole)) return error;
  read_end(whole);
  return 0;
}

std::optional<RecordView> Log::first_record() {
  const long size = sys::call(SYS_pread64, log_.get(), encoded_.data(), encoded_.size(), 0);
  const std::optional<Frame> frame = frame_at({encoded_.data(), static_cast<size_t>(std::max(size, 0L))}, 0);
  const std::optional<RecordView> record = frame ? view_record(frame->record) : std::nullopt;
  return record && record->action == Action::began ? record : std::nullopt;
}

int Log::write_frame(int fd, const RecordView& record, std::string_view data, FrameEnd end, uint64_t& size) {
  RecordView stamped = record;
  stamped.machine = machine_;
  const std::string_view encoded = encode_record(stamped, encoded_);
  if (encoded.empty()) return ENAMETOOLONG;
  FrameHeader header{static_cast<uint32_t>(encoded.size()), static_cast<uint32_t>(data.size()),
                     frame_check(encoded, data)};
  end.check = end.checksum();
  const iovec parts[] = {{&header, sizeof header},
                         {encoded_.data(), encoded.size()},
                         {const_cast<char*>(data.data()), data.size()},
                         {&end, sizeof end}};
  size = sizeof header + encoded.size() + data.size() + sizeof end;
  const long written = sys::call(SYS_writev, fd, parts, std::size(parts));
  if (written < 0) return without_size_signal(-written);
  if (static_cast<uint64_t>(written) == size) return 0;
  // Only the next write tells why this one was short.
  const long next = sys::call(SYS_write, fd, "", 1);
  return next < 0 ? without_size_signal(-next) : ENOSPC;
}

int Log::append(const RecordView& record, std::string_view data, uint64_t kept_bytes) {
  FrameEnd end{.kept_bytes = end_.kept_bytes + kept_bytes};
  if (is_given_up() || (record.action == Action::lost && record.path.empty())) end.state = LogState::given_up;
  if (record.action == Action::sealed) end.state = LogState::sealed;
  uint64_t size = 0;
  if (const int error = write_frame(log_.get(), record, data, end, size)) {
    if (has_locks_ && shut_out_passers()) drop_unfinished_frame();
    return error;
  }
  size_ = sys::call(SYS_lseek, log_.get(), 0, SEEK_CUR);
  last_appended_at_ = size_ - size;
  end_ = end;
  return 0;
}

int Log::sync() { return log_.is_intact() ? -sys::call(SYS_fdatasync, log_.get()) : 0; }

// The new records go over the old ones before the log is cut. That needs no room, and a crash at any point
// leaves no log that seems whole and is not.
void Log::give_up(std::string_view path, std::string_view reason) {
  drop_kept(folder_fd(), epoch_);
  const int fd = log_.get();
  FrameHeader first;
  bool done = sys::read_at(fd, &first, sizeof first, 0) == 0 && sys::call(SYS_fcntl, fd, F_SETFL, 0) == 0;
  uint64_t end = sizeof first + first.record_bytes + first.data_bytes + sizeof(FrameEnd);
  sys::call(SYS_lseek, fd, end, SEEK_SET);
  const auto write_lost = [&](std::string_view lost) {
    uint64_t size = 0;
    done =
        done && write_frame(fd, {Action::lost, lost, reason}, {}, {.state = LogState::given_up}, size) == 0;
    end += size;
  };
  if (!path.empty()) write_lost(path);
  write_lost("");
  sys::call(SYS_fcntl, fd, F_SETFL, O_APPEND);
  size_ = done ? end : 0;
  sys::call(SYS_ftruncate, fd, size_);
  end_ = {.state = LogState::given_up};
  sync();
}

// The epoch is built under another name, so that it appears whole, and only once where there are no locks.
int Log::make_epoch(const RecordView& began, uint64_t number) {
  const int folder = folder_fd();
  const InnerPath draft("new.{}", unique_name().view());
  const InnerPath draft_log("{}/log", draft.view());
  if (const int error = -sys::call(SYS_mkdirat, folder, draft.c_str(), 0700)) return error;
  const OpenedAt log(folder, draft_log.c_str(), O_WRONLY | O_CREAT | O_EXCL);
  uint64_t size = 0;
  int error = log.error();
  if (error == 0) error = write_frame(log.get(), began, {}, {}, size);
  if (error == 0)
    error = -sys::call(SYS_renameat, folder, draft.c_str(), folder, InnerPath("{}", number).c_str());
  if (error != 0) {
    sys::call(SYS_unlinkat, folder, draft_log.c_str(), 0);
    sys::call(SYS_unlinkat, folder, draft.c_str(), AT_REMOVEDIR);
    return error == ENOTEMPTY || error == EEXIST ? 0 : error;
  }
  sys::call(SYS_fdatasync, log.get());
  for (const InnerPath& made : {InnerPath("{}", number), InnerPath("."), InnerPath("..")})
    sync_folder(folder, made.c_str());
  return 0;
}

int Log::follow_with(RecordView began, uint64_t first) {
  for (int64_t waited = 0; has_locks_ && !shut_out_passers(); waited += sys::kMillisecond) {
    if (waited >= kEpochPatience) return ETIMEDOUT;
    sys::nap(sys::kMillisecond);
  }
  log_.close();
  const int error = catch_up();
  if (error != 0 && error != ENOENT) return error;
  if (error == 0) {
    if (const auto latest = first_record(); latest && latest->number == began.number)
      return latest->machine == machine_ ? 0 : append({.action = Action::resumed});
    began.before.size = size_;
  }
  if (const int failure = make_epoch(began, error == 0 ? epoch_ + 1 : first)) return failure;
  if (error == 0) {
    append({.action = Action::sealed});
    sync();
  }
  log_.close();
  return catch_up();
}

int Log::begin_epoch(const RecordView& began, uint64_t first) {
  const auto attempt = [&] {
    if (const int error = take_lock(kEpochPatience, IfStopped::wait)) return error;
    const int error = follow_with(began, first);
    unlock();
    return error;
  };
  if (const int error = attempt(); error != ENOENT) return error;
  // Whoever had the lock has deleted the history.
  const int error = open_lock(IfMissing::create);
  return error != 0 ? error : attempt();
}

int Log::keep_link(const char* path, std::string_view name) {
  const int folder = folder_fd();
  const auto link = [&] {
    return -sys::call(SYS_linkat, AT_FDCWD, path, folder, kept_path(epoch_, name).c_str(), 0);
  };
  if (const int error = link(); error != ENOENT) return error;
  sys::call(SYS_mkdirat, folder, kept_path(epoch_).c_str(), 0700);
  return link();
}

int Log::keep_copy(int fd, uint64_t offset, uint64_t length, std::string_view name) {
  const int folder = folder_fd();
  const InnerPath path = kept_path(epoch_, name);
  if (sys::call(SYS_mkdirat, folder, kept_path(epoch_).c_str(), 0700) == 0)
    sync_folder(folder, InnerPath("{}", epoch_).c_str());
  const OpenedAt copy(folder, path.c_str(), O_WRONLY | O_CREAT | O_EXCL);
  if (copy.error() != 0) return copy.error();
  int error = copy_range(fd, copy.get(), offset, length);
  if (error == 0) error = -sys::call(SYS_fdatasync, copy.get());
  if (error == 0) sync_folder(folder, kept_path(epoch_).c_str());
  if (error != 0) sys::call(SYS_unlinkat, folder, path.c_str(), 0);
  return error;
}

}  // namespace hkc::history
