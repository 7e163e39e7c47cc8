// Pipes and FIFOs, with what they hold. Each end is either the app's or closed.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/files/inherited.h"
#include "src/host/files/kind.h"
#include "src/host/files/system.h"

namespace hkc::host::files {
namespace {

// The kernel's O_LARGEFILE. open_pipe() sets it and pipe() doesn't.
constexpr int kOpenedByName = 0100000;

// Each description of a pipe has all of this, and the first to be opened makes the pipe.
struct Pipe {
  uint64_t id = 0;   // The lowest descriptor that leads to it.
  std::string path;  // Of a FIFO.
  uint32_t mode = 0;
  int capacity = 0;
  std::string contents;  // In the first description only.

  void fields(auto& io) { io(id, path, mode, capacity, contents); }
};

struct Ends {
  const Probe* first = nullptr;
  const Probe* reader = nullptr;
  const Probe* writer = nullptr;
};

bool is_pipe(const Probe& probe, const Saving&) { return S_ISFIFO(probe.status.st_mode); }

Ends find_ends(const Probe& probe, const Saving& saving) {
  Ends ends;
  for (const Probe& other : saving.all) {
    if (!same_inode(other.status, probe.status) || (other.flags & O_PATH) != 0) continue;
    if (ends.first == nullptr) ends.first = &other;
    if (can_read(other.flags)) ends.reader = &other;
    if (can_write(other.flags)) ends.writer = &other;
  }
  return ends;
}

// tee() copies without consuming.
Result<std::string> peek(int reader, int capacity) {
  std::string contents(unread_bytes(reader), '\0');
  if (contents.empty()) return contents;
  std::array<int, 2> fds{};
  if (pipe2(fds.data(), O_CLOEXEC | O_NONBLOCK) != 0) return failed_to("make a pipe");
  const Fd out(fds[0]);
  const Fd in(fds[1]);
  fcntl(in.get(), F_SETPIPE_SZ, capacity);
  const auto size = static_cast<ssize_t>(contents.size());
  errno = ENOBUFS;
  if (tee(reader, in.get(), size, SPLICE_F_NONBLOCK) != size ||
      read(out.get(), contents.data(), size) != size) {
    return failed_to("copy what the pipe holds");
  }
  return contents;
}

Result<std::string> save_pipe(const Probe& probe, Saving& saving) {
  const bool named = probe.link.starts_with('/');
  const Ends ends = find_ends(probe, saving);
  const bool whole = ends.reader != nullptr && ends.writer != nullptr;
  const bool launchers = is_launcher_channel(probe);
  if (!whole && !launchers && (poll_now(probe.fd) & (POLLHUP | POLLERR)) == 0) {
    return refuse(
        probe,
        fmt::format("{} whose other end is outside the process", named ? "the FIFO " + probe.link : "a pipe"),
        "use a file or a standard stream in its place");
  }
  if (ends.writer != nullptr && (ends.writer->flags & O_DIRECT) != 0 && unread_bytes(probe.fd) > 0) {
    return refuse(probe, "a pipe with unread packets (O_DIRECT)", "try again once they are read");
  }
  if (saving.output == nullptr) return std::string();

  Pipe pipe{static_cast<uint64_t>(ends.first->fd), named && probe.status.st_nlink > 0 ? probe.link : "",
            probe.status.st_mode & ACCESSPERMS, fcntl(probe.fd, F_GETPIPE_SZ)};
  // A jobserver's tokens stay with the make that issued them.
  if (ends.first == &probe && ends.reader != nullptr && !launchers) {
    Result<std::string> contents = peek(ends.reader->fd, pipe.capacity);
    if (!contents) return contents.error();
    pipe.contents = std::move(*contents);
  }
  return encode(pipe);
}

void check_pipe(const Description& description, const Restoring& restoring) {
  const auto pipe = decode<Pipe>(description.state);
  if (pipe.path.empty()) return;
  const std::string path = restoring.path(pipe.path);
  require_path(parent_of(path), "folder");
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISFIFO(status.st_mode)) {
    fail(error("{} is no longer a FIFO", printable(path)).advise("move it away"));
  }
}

std::array<Fd, 2> make_ends(const Pipe& pipe, const Restoring& restoring) {
  if (pipe.path.empty()) {
    std::array<int, 2> fds{};
    must(pipe2(fds.data(), O_CLOEXEC | O_NONBLOCK), "make a pipe");
    return {Fd(fds[0]), Fd(fds[1])};
  }
  const std::string path = restoring.path(pipe.path);
  if (mkfifo(path.c_str(), 0) == 0) chmod(path.c_str(), pipe.mode & ACCESSPERMS);
  Fd reader = open_file(path, O_RDONLY | O_NONBLOCK).value();
  if (unread_bytes(reader.get()) > 0) {
    fail(error("another process is using the FIFO {}", printable(path))
             .advise("end it, or use --map OLD=NEW"));
  }
  return {std::move(reader), open_file(path, O_WRONLY | O_NONBLOCK).value()};
}

Fd open_pipe(const Description& description, Restoring& restoring) {
  const auto pipe = decode<Pipe>(description.state);
  std::array<Fd, 2>& ends = restoring.ends[pipe.id];
  if (!ends[0]) {
    ends = make_ends(pipe, restoring);
    fcntl(ends[1].get(), F_SETPIPE_SZ, pipe.capacity);  // If this matters, the write fails.
    if (const Status filled = write_all(ends[1].get(), pipe.contents); !filled) {
      fail(filled.error().within("refilling a pipe"));
    }
  }
  const int end = ends[can_write(description.flags) ? 1 : 0].get();
  const bool by_name = (description.flags & kOpenedByName) != 0;
  Fd fd = by_name ? open_file(path_of_fd(end), (description.flags & O_ACCMODE) | O_NONBLOCK).value()
                  : duplicate(end);
  return with_flags(std::move(fd), description);
}

}  // namespace

const Kind kPipe{KindId::pipe, is_pipe, save_pipe, check_pipe, open_pipe};

}  // namespace hkc::host::files
