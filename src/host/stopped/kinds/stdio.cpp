// The standard streams that the launcher gave, and copies of them. They become hkc-restart's.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/sys/pipe_position.h"

namespace hkc::host::files {
namespace {

bool is_still_inherited(int stream) {
  struct stat status{};
  return fstat(stream, &status) == 0 && was_inherited_as(stream, status);
}

// As after `exec > >(tee log); exec app`, where tee is part of the job.
bool is_piped_within_job(const Probe& probe, int stream, const Saving& saving) {
  const Holders ends = saving.by_inode.find(probe);
  return S_ISFIFO(probe.status.st_mode) &&
         (stream == STDIN_FILENO ? ends.own_writer && ends.reader != nullptr
                                 : ends.own_reader && ends.writer != nullptr);
}

bool is_stream(const Probe& probe, int stream, const Saving& saving) {
  if (!was_inherited_as(stream, probe.status) || (probe.flags & O_PATH) != 0) return false;
  if (is_piped_within_job(probe, stream, saving)) return false;
  const bool regular = S_ISREG(probe.status.st_mode);
  // Input from a file must go on where it was: it is a file like any other.
  if (regular && (stream == STDIN_FILENO || !can_write(probe.flags))) return false;
  // So must input from a pipe whose writer has ended, as with a here-document.
  if (stream == STDIN_FILENO && S_ISFIFO(probe.status.st_mode) && (poll_now(probe.fd) & POLLHUP) != 0)
    return false;
  if (std::ranges::count(probe.fds, stream) != 0) return true;
  if (stream == STDIN_FILENO ? !can_read(probe.flags) : !can_write(probe.flags)) return false;
  // The app may open /dev/null or the log for ends of its own, but nothing else leads to a pipe or terminal.
  if (!regular && (!S_ISCHR(probe.status.st_mode) || isatty(probe.fd) != 0)) return true;
  if (saving.output == nullptr) return false;
  if (regular && has_reopened(stream) && !can_read(probe.flags)) return true;
  return is_still_inherited(stream) ? share_description(stream, probe.fd) : regular;
}

std::optional<int> stream_of(const Probe& probe, const Saving& saving) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
    if (std::ranges::count(probe.fds, stream) != 0 && is_stream(probe, stream, saving)) return stream;
  }
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
    if (is_stream(probe, stream, saving)) return stream;
  }
  // A terminal that a script kept while it redirected the rest.
  if (is_inherited(probe) && isatty(probe.fd) != 0 && name_of(probe.link) != "ptmx") {
    return can_write(probe.flags) ? STDERR_FILENO : STDIN_FILENO;
  }
  return std::nullopt;
}

bool is_stdio(const Probe& probe, const Saving& saving) { return stream_of(probe, saving).has_value(); }

Result<std::string> save_stdio(const Probe& probe, Saving& saving) {
  if (saving.output == nullptr) return std::string();
  Stdio stdio{*stream_of(probe, saving)};
  for (const int fd : probe.fds) {
    const bool own = fd <= STDERR_FILENO && was_inherited_as(fd, probe.status);
    if (own) stdio.own |= 1U << fd;
    saving.output->late.add(fd, "note it", [fd, stream = own ? fd : stdio.stream] {
      inherit_as(stream, fd);
      return true;
    });
  }
  if (S_ISREG(probe.status.st_mode) && !probe.is_deleted()) saving.output->files.add_stream(probe);
  if (stdio.stream == STDIN_FILENO && S_ISFIFO(probe.status.st_mode)) {
    const sys::PipePosition position = sys::read_position(probe.fd).value_or(sys::PipePosition{});
    stdio.unread = unread_bytes(probe.fd);
    stdio.replayed_stream = position.stream;
    stdio.replayed_offset = position.offset;
  }
  return encode(stdio);
}

}  // namespace

const Kind kStdio{KindId::stdio, is_stdio, save_stdio};

}  // namespace hkc::host::files
