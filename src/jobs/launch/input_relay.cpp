#include "src/jobs/launch/input_relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <ranges>

#include "src/sys/pipe_position.h"
#include "src/sys/syscall.h"

namespace hkc::jobs {
namespace {

constexpr int kUsualPipeBytes = 64 << 10;
constexpr uint64_t kReadAheadFrom = 256 << 10;

// The read end, then the write end.
std::array<Fd, 2> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(os_error("can't make a pipe"));
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd open_again(const Fd& end) {
  return Fd(open(fmt::format("/proc/self/fd/{}", end.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

size_t unread_in(int fd) {
  int count = 0;
  ioctl(fd, FIONREAD, &count);
  return count;
}

bool source_has_ended() {
  pollfd source{STDIN_FILENO, 0, 0};
  return poll(&source, 1, 0) > 0;
}

// Moves or copies up to `size` bytes out of the source. Unlike read(), that need not wait if another process
// has just taken them.
std::string from_source(size_t size, bool consume) {
  auto [out, in] = make_pipe();
  fcntl(in.get(), F_SETPIPE_SZ, fcntl(STDIN_FILENO, F_GETPIPE_SZ));
  const ssize_t got = consume ? splice(STDIN_FILENO, nullptr, in.get(), nullptr, size, SPLICE_F_NONBLOCK)
                              : tee(STDIN_FILENO, in.get(), size, SPLICE_F_NONBLOCK);
  if (got < 0 && errno != EAGAIN) fail(os_error("can't read standard input"));
  in.reset();
  return read_all(out.get()).value();
}

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Linux allows both. A sandbox with a kernel of its own may not.
bool can_relay() {
  const auto [out, in] = make_pipe();
  const Fd holder = open_again(out);
  fcntl(in.get(), F_SETPIPE_SZ, sys::kPageSize);
  pollfd room{in.get(), POLLOUT, 0};
  const bool tells_when_empty = write_all(in.get(), "x") && poll(&room, 1, 0) == 0;
  return tells_when_empty && sys::publish_position(holder.get(), {1, 1}) && sys::read_position(out.get());
}

uint64_t random_stream() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1, sys::kLastStream)(random);
}

}  // namespace

std::unique_ptr<InputRelay> InputRelay::make(InputLog log, OldestCheckpoint oldest) {
  struct stat status{};
  if (fstat(STDIN_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode) ||
      (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY || !can_relay())
    return nullptr;
  return std::make_unique<InputRelay>(std::move(log), std::move(oldest));
}

InputRelay::InputRelay(InputLog log, OldestCheckpoint oldest)
    : log_(std::move(log)), oldest_(std::move(oldest)), stream_(random_stream()) {}

int InputRelay::open() {
  std::array<Fd, 2> ends = make_pipe();
  read_end_ = std::move(ends[0]);
  write_end_ = std::move(ends[1]);
  position_holder_ = open_again(read_end_);
  fcntl(read_end_.get(), F_SETFL, fcntl(STDIN_FILENO, F_GETFL) & O_NONBLOCK);
  fcntl(write_end_.get(), F_SETFL, O_NONBLOCK);
  // A pipe of one page is writable only when it is empty, which tells that the program has read it.
  fcntl(write_end_.get(), F_SETPIPE_SZ, sys::kPageSize);
  sent_ = log_.begin();
  if (reads_ahead()) consumed_by_time_[now_ns()] = sent_;
  pending_.clear();
  source_ended_ = false;
  sys::publish_position(position_holder_.get(), {stream_, sent_});
  pump();
  return read_end_.get();
}

std::array<pollfd, 2> InputRelay::awaited() const {
  const bool awaits_program = !pending_.empty() || (!reads_ahead() && sent_ > log_.end());
  const short from_source = awaits_program ? 0 : POLLIN;
  return {pollfd{awaits_program ? write_end_.get() : -1, POLLOUT, 0},
          pollfd{write_end_ && !source_ended_ ? STDIN_FILENO : -1, from_source, 0}};
}

void InputRelay::pump() {
  if (!write_end_) return;
  // A checkpoint saves the rest of a pipe whose writer has ended, so all of that must fit into ours.
  source_ended_ = source_has_ended();
  if (source_ended_ || reads_ahead())
    fcntl(write_end_.get(), F_SETPIPE_SZ, 2 * std::max(fcntl(STDIN_FILENO, F_GETPIPE_SZ), kUsualPipeBytes));
  // The caller has signals to pass on too.
  constexpr int kMostRounds = 16;
  for (int round = 0;; ++round) {
    take_consumed();
    if (pending_.empty()) pending_ = next_bytes();
    if (pending_.empty() || round == kMostRounds) break;
    const sys::PipeWriteLock lock(write_end_.get());
    const ssize_t written = write(write_end_.get(), pending_.data(), pending_.size());
    if (written <= 0) break;
    pending_.erase(0, written);
    sent_ += written;
    sys::publish_position(position_holder_.get(), {stream_, sent_});
  }
  if (pending_.empty() && source_ended_) write_end_.reset();
  trim();
}

// The write end stays open. A process that a script has left behind must not take its input for complete.
void InputRelay::close() {
  take_consumed();
  read_end_.reset();
  position_holder_.reset();
}

bool InputRelay::reads_ahead() const { return log_.end() >= kReadAheadFrom; }

uint64_t InputRelay::consumed() const { return sent_ - unread_in(read_end_.get()); }

std::string InputRelay::take(size_t size) {
  std::string bytes = from_source(size, true);
  if (!bytes.empty()) log_.append(bytes);
  return bytes;
}

void InputRelay::take_consumed() {
  const uint64_t due = reads_ahead() ? sent_ : consumed();
  if (due > log_.end()) take(due - log_.end());
}

std::string InputRelay::next_bytes() {
  if (sent_ < log_.end()) return log_.read(sent_);
  const size_t copied = sent_ - log_.end();
  const size_t waiting = unread_in(STDIN_FILENO);
  if (waiting <= copied) return "";
  if (reads_ahead() && copied == 0) return take(waiting);
  const std::string all = from_source(waiting, false);
  return all.substr(std::min(copied, all.size()));
}

// No image has a position below the lowest that the program has had since the oldest one was asked for.
void InputRelay::trim() {
  constexpr uint64_t kEveryNs = 1'000'000'000;
  const uint64_t position = consumed();
  const uint64_t now = now_ns();
  if (!reads_ahead() || (!consumed_by_time_.empty() && now - consumed_by_time_.rbegin()->first < kEveryNs))
    return;
  consumed_by_time_.emplace(now, position);
  const auto later = consumed_by_time_.lower_bound(oldest_().value_or(0));
  if (later == consumed_by_time_.begin()) return;
  consumed_by_time_.erase(consumed_by_time_.begin(), std::prev(later));
  log_.forget_before(std::ranges::min(std::views::values(consumed_by_time_)));
}

}  // namespace hkc::jobs
