#include "src/sys/messages/launchers_stderr.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "src/sys/fd_turns.h"
#include "src/sys/io.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/signals.h"
#include "src/sys/text.h"

namespace hkc::sys {
namespace {

// All zero for a closed descriptor.
struct StreamIdentity {
  uint64_t type = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t birth = 0;  // A new file may get the inode of a deleted one.

  bool operator==(const StreamIdentity&) const = default;
};

struct Stream {
  bool is_known = false;
  StreamIdentity identity;
  std::string_view link;  // As /proc shows it. It ends the entry, so a zero byte follows.
};

constinit Stream launchers;
constinit std::array<char, PATH_MAX + 128> stderr_entry{"_HKC_STDERR="};

// The start of struct statx, which old headers lack.
struct ExtendedStatus {
  uint32_t mask;
  char between[76];
  uint64_t birth_seconds;
  uint32_t birth_nanoseconds;
  char rest[164];
};
static_assert(sizeof(ExtendedStatus) == 256);

uint64_t birth_of(int fd) {
  constexpr long kStatx = 332;
  constexpr uint32_t kBirthTime = 0x800;
  ExtendedStatus status{};
  const bool has_one =
      call(kStatx, fd, "", AT_EMPTY_PATH, kBirthTime, &status) == 0 && (status.mask & kBirthTime) != 0;
  return has_one ? status.birth_seconds * 1'000'000'000 + status.birth_nanoseconds : 0;
}

StreamIdentity identity_of(int fd) {
  struct stat status{};
  if (call(SYS_fstat, fd, &status) != 0) return {};
  return {status.st_mode & S_IFMT, status.st_dev, status.st_ino, S_ISREG(status.st_mode) ? birth_of(fd) : 0};
}

bool leads_to_launcher(int fd) {
  StreamIdentity found = identity_of(fd);
  // A program's own seccomp filter may refuse statx.
  if (found.birth == 0 || launchers.identity.birth == 0) found.birth = launchers.identity.birth;
  return found == launchers.identity && (call(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

void remember_stream(const StreamIdentity& identity, std::string_view link) {
  const size_t size =
      format_into(std::span(stderr_entry).first(stderr_entry.size() - 1), "{}={} {} {} {} {}",
                  {kStderrKey, identity.type, identity.device, identity.inode, identity.birth, link});
  stderr_entry[size] = '\0';
  launchers = {true, identity, {stderr_entry.data() + size - link.size(), link.size()}};
}

pid_t parent_of(pid_t process) {
  std::array<char, 512> status;
  return static_cast<pid_t>(
      number_after(read_proc(FixedText<32>("/proc/{}/status", process).c_str(), status), "\nPPid:"));
}

ssize_t write_raw(int fd, const void* data, size_t size) {
  long written = -EINTR;
  while (written == -EINTR) written = call(SYS_write, fd, data, size);
  return written;
}

void write_whole(int fd, std::string_view line, WriteFunction write) {
  const SignalSet pipe = signal_bit(SIGPIPE);
  SignalSet mask = 0;
  SignalSet pending = 0;
  call(SYS_rt_sigprocmask, SIG_BLOCK, &pipe, &mask, sizeof mask);
  call(SYS_rt_sigpending, &pending, sizeof pending);
  for (ssize_t written = 0; !line.empty() && (written = write(fd, line.data(), line.size())) > 0;)
    line.remove_prefix(written);
  if (const timespec now{}; !line.empty() && (pending & pipe) == 0)
    call(SYS_rt_sigtimedwait, &pipe, 0, &now, sizeof pipe);
  if ((mask & pipe) == 0) call(SYS_rt_sigprocmask, SIG_UNBLOCK, &pipe, 0, sizeof pipe);
}

}  // namespace

void note_launchers_stderr() {
  std::array<char, PATH_MAX> link;
  const long size = call(SYS_readlink, "/proc/self/fd/2", link.data(), link.size());
  remember_stream(identity_of(STDERR_FILENO), {link.data(), static_cast<size_t>(std::max(size, 0L))});
}

void adopt_launchers_stderr(std::string_view value) {
  const StreamIdentity identity{take_number(value), take_number(value), take_number(value),
                                take_number(value)};
  remember_stream(identity, {value.data(), std::min<size_t>(value.size(), PATH_MAX)});
}

const char* launchers_stderr_entry() { return stderr_entry.data(); }

LaunchersStderr::LaunchersStderr() {
  if (!launchers.is_known) {
    fd_ = STDERR_FILENO;
    return;
  }
  if (launchers.identity.type == 0 || take_from_program(STDERR_FILENO) || search(0)) return;
  // The name of a terminal may be another session's by now.
  if (launchers.identity.type == S_IFREG && open(launchers.link.data())) return;
  constexpr int kMostAncestors = 32;
  // An orphan's ancestors do not include the root.
  for (pid_t process : {static_cast<pid_t>(call(SYS_getppid)), JobMark::own().live_root()}) {
    for (int count = 0; process != 0 && count < kMostAncestors; ++count, process = parent_of(process)) {
      if (search(process)) return;
    }
  }
}

LaunchersStderr::~LaunchersStderr() {
  if (is_own_) close_duplicate(fd_);
}

// A copy is safe from the program's other threads. But closing one would drop its POSIX locks on a file.
bool LaunchersStderr::take_from_program(int fd) {
  if (!leads_to_launcher(fd)) return false;
  const int copy = launchers.identity.type == S_IFREG ? -1 : duplicate_as_passing(fd);
  if (copy >= 0 && !leads_to_launcher(copy)) {
    close_duplicate(copy);
    return false;
  }
  is_own_ = copy >= 0;
  fd_ = is_own_ ? copy : fd;
  return true;
}

// Opening either end of a pipe through /proc gives a new writing end.
bool LaunchersStderr::open(const char* path) {
  constexpr int kFlags = O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  const int fd = make_high([&] { return static_cast<int>(call(SYS_openat, AT_FDCWD, path, kFlags)); });
  if (fd < 0) return false;
  is_own_ = leads_to_launcher(fd);
  if (is_own_) {
    fd_ = fd;
  } else {
    call(SYS_close, fd);
  }
  return is_own_;
}

// Process 0 is this one. Only links are read, since a stat() of another's file could hang with its server.
bool LaunchersStderr::search(pid_t process) {
  const auto folder =
      process == 0 ? FixedText<32>("/proc/thread-self/fd") : FixedText<32>("/proc/{}/fd", process);
  for_each_name(folder.c_str(), [&](std::string_view name) {
    if (fd_ >= 0) return;
    const FixedText<64> path("{}/{}", folder.view(), name);
    std::array<char, 256> link;
    const long size = call(SYS_readlink, path.c_str(), link.data(), link.size());
    const std::string_view wanted(launchers.link.data(), std::min(launchers.link.size(), link.size()));
    if (size <= 0 || std::string_view(link.data(), size) != wanted) return;
    if (process == 0) {
      take_from_program(static_cast<int>(to_number(name)));
    } else {
      open(path.c_str());
    }
  });
  return fd_ >= 0;
}

void write_message(std::string_view line, WriteFunction write) {
  const LaunchersStderr out;
  if (out.get() < 0) return;
  if (write == nullptr) write = write_raw;
  if (out.is_own() || !launchers.is_known) return write_whole(out.get(), line, write);
  const BorrowedNumbers turn;  // Until its end, the program puts no other file at that number.
  if (leads_to_launcher(out.get())) write_whole(out.get(), line, write);
}

void give_stderr_to_helper() {
  const LaunchersStderr out;
  const long fd = out.get() >= 0 ? out.get() : call(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY | O_CLOEXEC);
  if (call(SYS_dup2, fd, STDERR_FILENO) < 0) call(SYS_close, STDERR_FILENO);
  call(SYS_fcntl, STDERR_FILENO, F_SETFD, 0);
}

}  // namespace hkc::sys
