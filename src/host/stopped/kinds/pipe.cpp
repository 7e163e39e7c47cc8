// Pipes and FIFOs, with what they hold. Each end is either the app's or closed.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"

namespace hkc::host::files {
namespace {

bool is_pipe(const Probe& probe, const Saving&) { return S_ISFIFO(probe.status.st_mode); }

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
  const Holders ends = saving.by_inode.find(probe);
  const bool whole = ends.reader != nullptr && ends.writer != nullptr;
  const bool launchers = is_launcher_channel(probe);
  if (!whole && !launchers && !saving.is_left_out(probe.status.st_ino) &&
      (poll_now(probe.fd) & (POLLHUP | POLLERR)) == 0) {
    return refuse(
        probe,
        compose("{} whose other end is outside the process", named ? "the FIFO " + probe.link : "a pipe"),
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
    pipe.contents = std::move(contents.unchecked());
  }
  return encode(pipe);
}

}  // namespace

const Kind kPipe{KindId::pipe, is_pipe, save_pipe};

}  // namespace hkc::host::files
