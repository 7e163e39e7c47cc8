#include "src/jobs/launch/parent.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/file.h"
#include "src/base/process/relay.h"
#include "src/control/client.h"
#include "src/jobs/launch/remnants.h"
#include "src/sys/job_mark.h"

namespace hkc::jobs {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kLookAgain = 10ms;

sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

std::vector<pid_t> descendants() {
  const std::multimap<pid_t, pid_t> children = control::family_tree();
  std::vector<pid_t> found{getpid()};
  for (size_t i = 0; i < found.size() && i <= children.size(); ++i) {
    for (auto [child, end] = children.equal_range(found[i]); child != end; ++child)
      found.push_back(child->second);
  }
  found.erase(found.begin());
  return found;
}

bool is_live_writer(pid_t pid) {
  const Result<std::string> stat = read_file(fmt::format("/proc/{}/stat", pid));
  return stat && stat->find(" (hkc-writer) ") != std::string::npos && stat->find(") Z ") == std::string::npos;
}

std::vector<pid_t> own_children() {
  const std::multimap<pid_t, pid_t> children = control::family_tree();
  std::vector<pid_t> found;
  for (auto [child, end] = children.equal_range(getpid()); child != end; ++child)
    found.push_back(child->second);
  return found;
}

}  // namespace

Parent::Parent(Settings settings, bool launcher) : settings_(std::move(settings)), launcher_(launcher) {
  signal(SIGCHLD, SIG_DFL);
  const sigset_t all = all_signals();
  sigprocmask(SIG_BLOCK, &all, &original_mask_);
  if (reap_orphans()) earlier_children_ = own_children();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigemptyset(&stopping_);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    // As under nohup.
    if (action.sa_handler != SIG_IGN) sigaddset(&stopping_, number);
  }
  settings_.exit ? sigaddset(&stopping_, settings_.signal) : sigdelset(&stopping_, settings_.signal);
  if (settings_.exit_signal != 0) sigaddset(&stopping_, settings_.exit_signal);
}

int Parent::run(const std::function<void()>& become, const std::function<void(int)>& await_readable,
                const std::function<void(pid_t, int)>& on_other_end) {
  const sigset_t all = all_signals();
  const Fd signals(signalfd(-1, &all, SFD_CLOEXEC));
  if (!signals) fail(os_error("can't wait for signals"));
  const pid_t self = getpid();
  const pid_t child = fork();
  if (child < 0) fail(os_error("can't start a process"));
  if (child == 0) {
    // mpirun must get the chance to end its ranks.
    prctl(PR_SET_PDEATHSIG, launcher_ ? SIGTERM : SIGKILL);
    if (getppid() != self) _exit(kExitFailure);
    const Status became = attempt([&] {
      sigset_t mask = original_mask_;
      if (!launcher_) sigaddset(&mask, settings_.signal);
      sigprocmask(SIG_SETMASK, &mask, nullptr);
      become();
    });
    if (!became) log_error("{}", became.error().message());
    _exit(kExitFailure);
  }
  child_ = child;
  is_running_ = true;
  for (;;) {
    int status = 0;
    for (pid_t ended = 0; (ended = reap(status)) > 0;) {
      if (ended == child) return is_running_ = false, status;
      if (on_other_end) on_other_end(ended, status);
    }
    await_readable(signals.get());
    siginfo_t info{};
    if (sigwaitinfo(&all, &info) < 0 || info.si_signo == SIGCHLD) continue;
    // One of our own writes raised it.
    if (info.si_code == SI_USER && info.si_pid == self) continue;
    if (is_from_job(info)) continue;
    note(info.si_signo);
    pass_on(info, child);
  }
}

void Parent::take_signal(int number) {
  note(number);
  if (is_running_) kill(child_, number);
}

void Parent::kill_child() const {
  if (is_running_) kill(child_, SIGKILL);
}

// Once a process is reaped, nothing else shows that a signal which it has sent was the job's.
pid_t Parent::reap(int& status) {
  const pid_t ended = waitpid(-1, &status, WNOHANG | __WALL);
  sigset_t pending;
  sigpending(&pending);
  sigandset(&pending, &pending, &stopping_);
  if (sigisemptyset(&pending) == 1) {
    possible_senders_.clear();
  } else if (ended > 0) {
    possible_senders_.insert(ended);
  }
  return ended;
}

bool Parent::reap_orphans() {
  pid_t reaped = 0;
  for (int status = 0; (reaped = reap(status)) > 0;) continue;
  return reaped == 0;
}

// The job has signalled its own group, as by `trap 'kill 0' EXIT`, and has got the signal itself.
bool Parent::is_from_job(const siginfo_t& info) const {
  return info.si_code == SI_USER && child_ != 0 && info.si_pid != 0 &&
         (info.si_pid == child_ || possible_senders_.contains(info.si_pid) ||
          sys::JobMark::of(info.si_pid).is_root(child_));
}

void Parent::note(int number) {
  if (sigismember(&stopping_, number) == 1) stop_signal_ = number;
}

void Parent::pass_on(const siginfo_t& info, pid_t child) const {
  const int number = info.si_signo;
  // Given TERM, a launcher kills its ranks long before their images are safe. So the ranks are asked
  // directly.
  if (launcher_ && (number == settings_.exit_signal || number == settings_.signal)) {
    const bool exit = number == settings_.exit_signal || settings_.exit;
    for (const control::Endpoint& rank : control::find_descendants(child)) {
      if (control::Call::send(rank, exit ? control::Verb::checkpoint_and_exit : control::Verb::checkpoint))
        return;
    }
  }
  relay_signal(child, number, info.si_code, info.si_value);
}

void Parent::end_child() const {
  if (stop_signal_ != 0) return;
  ask_to_end(descendants(), Clock::now() + settings_.timeout);
  kill(child_, SIGKILL);
}

void Parent::await_writers() {
  std::vector<pid_t> writers = descendants();
  const auto deadline = Clock::now() + settings_.timeout;
  for (;;) {
    std::erase_if(writers, [](pid_t pid) { return !is_live_writer(pid); });
    if (writers.empty() || Clock::now() > deadline) return;
    usleep(kLookAgain / 1us);
  }
}

void Parent::end_descendants() {
  ask_to_end(descendants(), Clock::now() + settings_.timeout);
  kill_descendants();
}

// Only children, whose ids can't be reused before we reap them. Their own children then become ours.
void Parent::kill_descendants() {
  const auto deadline = Clock::now() + settings_.timeout;
  while (reap_orphans() && Clock::now() < deadline && kill_children()) usleep(kLookAgain / 1us);
}

bool Parent::kill_children() const {
  std::vector<pid_t> children = own_children();
  std::erase_if(children, [&](pid_t child) { return std::ranges::count(earlier_children_, child) != 0; });
  for (const pid_t child : children) kill(child, SIGKILL);
  return !children.empty();
}

void Parent::pause(std::chrono::milliseconds time) {
  const auto deadline = Clock::now() + time;
  do {
    const auto left = std::max<Clock::duration>(deadline - Clock::now(), 0s);
    const timespec patience{left / 1s, left % 1s / 1ns};
    if (siginfo_t info{}; sigtimedwait(&stopping_, &info, &patience) > 0 && !is_from_job(info))
      note(info.si_signo);
  } while (stop_signal_ == 0 && Clock::now() < deadline);
}

int Parent::stop_signal() {
  pause(0ms);
  return stop_signal_;
}

}  // namespace hkc::jobs
