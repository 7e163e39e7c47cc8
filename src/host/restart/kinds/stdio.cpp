#include <fcntl.h>
#include <unistd.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/named_files.h"
#include "src/host/restart/opener.h"

namespace hkc::host::files {
namespace {

void check_stdio(const Description& description, const Restoring& restoring) {
  if (decode<Stdio>(description.state).unread == 0) return;
  object_to_restart(
      restoring.options,
      error("the program had not read all of its standard input, a pipe from a process that is not in the "
            "image")
          .advise(
              "--files=cut goes on with hkc-restart's input in its place; input from a file needs neither"));
}

Fd given_stream(int stream) {
  struct stat status{};
  return given_to_restart(stream, status) ? duplicate(stream) : open_file("/dev/null", O_RDWR).value();
}

Fd open_stdio(const Description& description, Restoring& restoring) {
  const auto stdio = decode<Stdio>(description.state);
  require_sound(stdio.stream >= STDIN_FILENO && stdio.stream <= STDERR_FILENO);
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
