#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/sys/pipe_position.h"

namespace hkc::host::files {
namespace {

// Where hkc-restart's input stands, if it is the same input that the app was reading.
std::optional<uint64_t> replayed_offset(const Stdio& stdio) {
  if (stdio.replayed_stream == 0) return std::nullopt;
  const std::optional<sys::PipePosition> now = sys::read_position(STDIN_FILENO);
  return now && now->stream == stdio.replayed_stream ? std::optional(now->offset) : std::nullopt;
}

void skip_what_was_read(const Stdio& stdio) {
  std::string bytes(64 << 10, '\0');
  for (uint64_t at = replayed_offset(stdio).value_or(UINT64_MAX); at < stdio.replayed_offset;) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    poll(&input, 1, -1);
    const ssize_t got = read(STDIN_FILENO, bytes.data(), std::min(bytes.size(), stdio.replayed_offset - at));
    if (must(got, "read standard input") == 0) fail(error("standard input has ended too early"));
    at += got;
  }
}

bool is_forwarded_again(const Stdio& stdio) {
  const char* known = std::getenv(sys::kForwardedInputVariable);
  struct stat status{};
  if (known == nullptr || stdio.stream != STDIN_FILENO || !given_to_restart(STDIN_FILENO, status))
    return false;
  return S_ISFIFO(status.st_mode) && (*known == '1' || unread_bytes(STDIN_FILENO) > 0);
}

void check_stdio(const Description& description, const Restoring& restoring) {
  const auto stdio = decode<Stdio>(description.state);
  const std::optional<uint64_t> offset = replayed_offset(stdio);
  if (offset > stdio.replayed_offset) {
    fail(error("there was no room to keep the standard input that the program has read since the checkpoint")
             .advise("take checkpoints more often, or give the input as a file"));
  }
  if (is_forwarded_again(stdio)) {
    return object_to_restart(
        restoring.options,
        error("the launcher was still passing on standard input, and can't go on where it was")
            .advise("have the program open its input by name"));
  }
  if (offset || stdio.unread == 0) return;
  object_to_restart(
      restoring.options,
      error("the program had not read all of its standard input, a pipe from a process that is not in the "
            "image")
          .advise("run the job under hkc run --supervise, which replays piped input, or give the input as a "
                  "file"));
}

Fd given_stream(int stream) {
  struct stat status{};
  return given_to_restart(stream, status) ? duplicate(stream) : open_file("/dev/null", O_RDWR).value();
}

Fd open_stdio(const Description& description, Restoring& restoring) {
  const auto stdio = decode<Stdio>(description.state);
  require_sound(stdio.stream >= STDIN_FILENO && stdio.stream <= STDERR_FILENO);
  skip_what_was_read(stdio);
  for (const int fd : description.fds) {
    if (fd <= STDERR_FILENO && (stdio.own & 1U << fd) != 0) restoring.exceptions[fd] = given_stream(fd);
  }
  return given_stream(stdio.stream);
}

// A program that polls must not block. The launcher's own choice of O_NONBLOCK is left as it is.
void finish_stdio(const Description& description, const Restoring&) {
  if ((description.flags & O_NONBLOCK) == 0) return;
  for (const int fd : description.fds) fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

}  // namespace

const Opener kStdioOpener{KindId::stdio, check_stdio, open_stdio, finish_stdio};

}  // namespace hkc::host::files
