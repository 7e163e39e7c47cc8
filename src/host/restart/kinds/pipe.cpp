#include <fcntl.h>
#include <unistd.h>

#include "src/base/log.h"
#include "src/host/records/kinds.h"
#include "src/host/restart/carried.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

// The kernel's O_LARGEFILE. open_pipe() sets it and pipe() doesn't.
constexpr int kOpenedByName = 0100000;

void check_pipe(const Description& description, const Restoring& restoring) {
  const auto pipe = decode<Pipe>(description.state);
  if (pipe.path.empty()) return;
  const std::string path = restoring.path(pipe.path);
  if (!is_carried(restoring, parent_of(pipe.path))) restoring.require(parent_of(path), "folder");
  if (const std::optional<struct stat> status = restoring.look(path); status && !S_ISFIFO(status->st_mode)) {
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

const Opener kPipeOpener{KindId::pipe, check_pipe, open_pipe};

}  // namespace hkc::host::files
