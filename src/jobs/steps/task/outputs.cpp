#include "src/jobs/steps/task/outputs.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "src/sys/messages/launchers_stderr.h"

namespace hkc::jobs::steps {
namespace {

bool open_terminal(Fd& ours, Fd& theirs) {
  ours.reset(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!ours || grantpt(ours.get()) != 0 || unlockpt(ours.get()) != 0) return false;
  const char* name = ptsname(ours.get());
  theirs.reset(name == nullptr ? -1 : open(name, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios modes{};
  if (!theirs || tcgetattr(theirs.get(), &modes) != 0) return false;
  cfmakeraw(&modes);
  return tcsetattr(theirs.get(), TCSANOW, &modes) == 0;
}

}  // namespace

TaskOutputs::TaskOutputs() {
  for (auto& [kind, ours, theirs] : streams_) {
    if (kind != Kind::out || isatty(STDOUT_FILENO) == 0 || !open_terminal(ours, theirs)) {
      std::array<int, 2> ends{};
      if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(os_error("can't make a pipe"));
      ours.reset(ends[0]);
      theirs.reset(ends[1]);
    }
    fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  }
}

void TaskOutputs::become_task(bool is_restart) const {
  constexpr int kAboveTheLaunchers = 200;
  dup2(streams_[2].theirs.get(), STDERR_FILENO);
  sys::note_launchers_stderr();
  putenv(const_cast<char*>(sys::launchers_stderr_entry()));
  if (is_restart) fcntl(STDERR_FILENO, F_DUPFD, kAboveTheLaunchers);
  dup2(streams_[0].theirs.get(), STDOUT_FILENO);
  dup2(streams_[1].theirs.get(), STDERR_FILENO);
}

// The third stays open, since the task opens it only for a moment.
void TaskOutputs::leave_to_task() {
  streams_[0].theirs.reset();
  streams_[1].theirs.reset();
}

void TaskOutputs::add_awaited(std::vector<pollfd>& awaited) const {
  for (const Stream& stream : streams_) awaited.push_back({stream.ours.get(), POLLIN, 0});
}

bool TaskOutputs::pass_on(Connection& hub) {
  bool has_read = false;
  for (Stream& stream : streams_) {
    if (!stream.ours) continue;
    std::array<char, 64 << 10> piece;
    const ssize_t size = read(stream.ours.get(), piece.data(), piece.size());
    if (size > 0) hub.send(stream.kind, {piece.data(), static_cast<size_t>(size)});
    if (size == 0 || (size < 0 && errno != EAGAIN)) stream.ours.reset();
    has_read |= size > 0;
  }
  return has_read;
}

}  // namespace hkc::jobs::steps
