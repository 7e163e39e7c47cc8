// hkc-step LAUNCHER ARGUMENT...: what a job script runs in place of mpirun or srun. See ../protocol.h.
//
// It is an ordinary member of the job. So output that the script has yet to take, and input that the step has
// yet to get, are in the script's image. After a restart it finds its connection closed, and a new hub named
// in its environment.
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <deque>

#include "src/base/log.h"
#include "src/base/process/relay.h"
#include "src/base/settings/settings.h"
#include "src/jobs/name.h"
#include "src/jobs/steps/connection.h"
#include "src/jobs/steps/protocol.h"
#include "src/sys/steps/names.h"

namespace hkc::jobs::steps {
namespace {

// Above this, the hub is told to leave further output with the tasks.
constexpr size_t kMostBacklog = 256 << 10;
constexpr std::array kPassedOn{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2};

std::atomic<uint64_t> signals_received{0};

std::string hub_name() {
  const std::string value = environment_value(sys::kHubVariable);
  return value.substr(0, value.find(' '));
}

void catch_signals() {
  for (const int number : kPassedOn) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action = {};
    action.sa_handler = [](int caught) { signals_received |= uint64_t{1} << caught; };
    sigaction(number, &action, nullptr);
  }
}

// A larger write could block, and the hub would wait for this process at a checkpoint.
size_t longest_write(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? SIZE_MAX : PIPE_BUF;
}

class StandIn {
 public:
  explicit StandIn(char** command) : command_(command) {
    request_.id = std::stoull(random_word().substr(0, 16), nullptr, 16);
    for (char** word = command; *word != nullptr; ++word) request_.command.emplace_back(*word);
  }

  // Returns the step's status, as waitpid() gives it.
  int run() {
    if (!call_hub()) become_launcher();
    catch_signals();
    while (!status_ || !backlog_.empty()) {
      const bool wants_input = reads_input_ && !input_ && !status_ && may_read_input();
      std::vector<pollfd> awaited{hub_.awaited(),
                                  {backlog_.empty() ? -1 : backlog_.front().fd, POLLOUT, 0},
                                  {wants_input ? STDIN_FILENO : -1, POLLIN, 0}};
      poll_until(awaited, Clock::now() + std::chrono::seconds(1));
      if (awaited[1].revents != 0) write_output();
      if (awaited[2].revents != 0) read_input();
      pass_signals_on();
      if (!status_) hear_hub();
    }
    return *status_;
  }

 private:
  struct Piece {
    int fd = STDOUT_FILENO;
    std::string bytes;
  };

  // A restart may come at any point of this.
  bool call_hub() {
    while (hub_name() != called_) {
      called_ = hub_name();
      Result<Fd> socket = connect_locally(called_);
      if (!socket) continue;
      hub_ = Connection(std::move(*socket));
      request_.inheritance = own_inheritance();
      request_.root = own_root();
      request_.input_is_terminal = isatty(STDIN_FILENO) != 0;
      hub_.send(Kind::request, encode(request_));
      reads_input_ = false;
      has_paused_hub_ = false;
      return true;
    }
    return false;
  }

  [[noreturn]] void become_launcher() {
    hub_ = {};
    unsetenv(sys::kHubVariable);
    execv(command_[0], command_);
    fail(os_error("can't run {}", printable(command_[0])));
  }

  void hear_hub() {
    hub_.flush();
    // Only so much at a time, or a flood would never be written.
    for (const size_t before = backlog_size_; !status_ && backlog_size_ < before + kMostBacklog;) {
      std::optional<Frame> frame = hub_.receive();
      if (!frame) break;
      take(std::move(*frame));
    }
    if (!status_ && hub_.has_ended() && !call_hub()) {
      if (!request_.has_started && called_.empty()) become_launcher();
      fail(error("the job's hkc run has ended, and so has {}", printable(command_[0])));
    }
    if (const bool is_full = backlog_size_ > kMostBacklog; is_full != std::exchange(has_paused_hub_, is_full))
      hub_.send(Kind::backlog, encode(is_full));
  }

  void take(Frame frame) {
    switch (frame.kind) {
      case Kind::declined: become_launcher();
      case Kind::started:
        request_.has_started = true;
        reads_input_ = frame.as<bool>();
        if (input_) hub_.send(Kind::input, *input_);
        break;
      case Kind::input_taken: input_.reset(); break;
      case Kind::out:
      case Kind::err:
        backlog_size_ += frame.bytes.size();
        backlog_.push_back({frame.kind == Kind::out ? STDOUT_FILENO : STDERR_FILENO, std::move(frame.bytes)});
        break;
      case Kind::ended:
        status_ = frame.as<int>();
        hub_ = {};
        break;
      default: break;
    }
  }

  void write_output() {
    auto& [fd, bytes] = backlog_.front();
    const ssize_t written = write(fd, bytes.data(), std::min(bytes.size(), longest_write(fd)));
    if (written < 0 && (errno == EINTR || errno == EAGAIN)) return;
    // Like a launcher, this drops what can't be written.
    const size_t done = written < 0 ? bytes.size() : written;
    bytes.erase(0, done);
    backlog_size_ -= done;
    if (bytes.empty()) backlog_.pop_front();
  }

  bool may_read_input() const { return !request_.input_is_terminal || tcgetpgrp(STDIN_FILENO) == getpgrp(); }

  // An empty piece is the end.
  void read_input() {
    std::string bytes(64 << 10, '\0');
    const ssize_t size = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) return;
    bytes.resize(std::max<ssize_t>(size, 0));
    reads_input_ = !bytes.empty();
    input_ = std::move(bytes);
    hub_.send(Kind::input, *input_);
  }

  void pass_signals_on() {
    const uint64_t received = signals_received.exchange(0);
    for (const int number : kPassedOn) {
      if ((received >> number & 1U) == 0) continue;
      if (status_ && number != SIGUSR2) end_like(number);
      hub_.send(Kind::signal, encode(number));
    }
  }

  char** const command_;
  Request request_;
  std::string called_;
  Connection hub_;
  std::deque<Piece> backlog_;
  size_t backlog_size_ = 0;
  bool has_paused_hub_ = false;
  bool reads_input_ = false;
  std::optional<std::string> input_;  // Until the hub has taken it.
  std::optional<int> status_;
};

}  // namespace
}  // namespace hkc::jobs::steps

int main(int argc, char** argv) {
  if (argc < 2) {
    hkc::log_error("hkc-step is started by hkc itself; call mpirun or srun under 'hkc run --resume'");
    return 2;
  }
  const hkc::Result<int> status = hkc::attempt([&] { return hkc::jobs::steps::StandIn(argv + 1).run(); });
  if (status) hkc::end_like(*status);
  hkc::log_error("{}", status.error().message());
  return hkc::kExitFailure;
}
