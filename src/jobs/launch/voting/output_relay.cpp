#include "src/jobs/launch/voting/output_relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstring>

#include "src/base/log.h"

namespace hkc::jobs {
namespace {

constexpr size_t kFrameHeaderBytes = 1 + sizeof(uint32_t);

// The stream may be non-blocking, by the wish of another process that shares it.
bool write_to_stream(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EAGAIN && errno != EINTR) return false;
    if (pollfd writable{fd, POLLOUT, 0}; written < 0) poll(&writable, 1, -1);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

std::string read_what_is_there(int fd) {
  int waiting = 0;
  if (ioctl(fd, FIONREAD, &waiting) != 0 || waiting <= 0) return "";
  std::string bytes(waiting, '\0');
  bytes.resize(std::max<ssize_t>(TEMP_FAILURE_RETRY(read(fd, bytes.data(), bytes.size())), 0));
  return bytes;
}

}  // namespace

OutputRelay::OutputRelay() {
  for (Pipe& each : pipes_) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(os_error("can't make a pipe for the job's output"));
    each = {Fd(ends[0]), Fd(ends[1])};
  }
}

void OutputRelay::enter_child() const {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) dup2(pipes_[fd - 1].write_end.get(), fd);
}

void OutputRelay::add_awaited(std::vector<pollfd>& awaited) const {
  for (const Pipe& each : pipes_) awaited.push_back({each.read_end.get(), POLLIN, 0});
}

std::string OutputRelay::take() {
  std::string frames;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    std::string text = read_what_is_there(pipes_[fd - 1].read_end.get());
    if (fd == STDERR_FILENO) text = without_own_lines(text);
    if (text.empty()) continue;
    const auto size = static_cast<uint32_t>(text.size());
    frames.append(1, static_cast<char>(fd))
        .append(reinterpret_cast<const char*>(&size), sizeof size)
        .append(text);
  }
  return frames;
}

// hkc writes each of its lines at once.
std::string OutputRelay::without_own_lines(std::string_view text) {
  std::string rest;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    if (errors_at_line_start_ && line.starts_with("hkc: ") && line.ends_with('\n')) {
      write_to_stream(STDERR_FILENO, line);
    } else {
      rest += line;
    }
    errors_at_line_start_ = line.ends_with('\n');
    text.remove_prefix(line.size());
  }
  return rest;
}

void OutputRelay::print(std::string_view frames) {
  while (frames.size() >= kFrameHeaderBytes) {
    const int fd = frames[0] == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
    uint32_t size = 0;
    std::memcpy(&size, &frames[1], sizeof size);
    const std::string_view text = frames.substr(kFrameHeaderBytes, size);
    frames.remove_prefix(kFrameHeaderBytes + text.size());
    Fd& read_end = pipes_[fd - 1].read_end;
    if (!read_end || write_to_stream(fd, text)) continue;
    if (errno != EPIPE) log_error("{}", os_error("can't pass on the job's output").what);
    read_end.reset();
  }
}

}  // namespace hkc::jobs
