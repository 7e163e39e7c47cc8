// hkc-task TICKET PROGRAM ARGUMENT...: the parent of one task of a step. See ../protocol.h.
//
// It starts nothing before the hub says so, and kills the task if the hub goes away. It ignores signals,
// since launchers send those to the task too.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/base/process/relay.h"
#include "src/control/client.h"
#include "src/group/vote.h"
#include "src/jobs/name.h"
#include "src/jobs/steps/network.h"
#include "src/jobs/steps/task/outputs.h"
#include "src/store/cleaning/removal.h"
#include "src/sys/job_mark.h"
#include "src/sys/steps/names.h"

namespace hkc::jobs::steps {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostUnsent = 256 << 10;
// Input that has ended and fits in here is saved with the task.
constexpr int kRoomForInput = 1 << 20;

void look_at_input(Hello& hello) {
  struct stat status{};
  if (fstat(STDIN_FILENO, &status) != 0 || !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) return;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  poll(&input, 1, 0);
  int unread = 0;
  ioctl(STDIN_FILENO, FIONREAD, &unread);
  hello.input_is_open = (input.revents & POLLHUP) == 0;
  hello.input_is_unread = unread > 0;
}

class TaskParent {
 public:
  TaskParent(const std::string& ticket_path, Words program) : program_(std::move(program)) {
    const auto ticket = decode<Ticket>(read_file(ticket_path).value(), ticket_path);
    hub_ = connect_to_hub(ticket).value();
    hub_.send(Kind::introduction,
              encode(Introduction{ticket.secret, this_task().rank, this_task().count, host_name()}));
  }

  // Returns the status to end with, as waitpid() gives it.
  int run() {
    const std::optional<Frame> go = hub_.await();
    if (!go || go->kind != Kind::go) return W_EXITCODE(kExitFailure, 0);
    start(go->as<Go>());
    while (!status_) serve();
    // What its descendants still print.
    for (const auto deadline = Clock::now() + 2s;
         *status_ == 0 && outputs_.are_open() && !is_paused_ && Clock::now() < deadline;)
      serve();
    say_goodbye();
    // For any other status, the launcher would kill the tasks that have yet to exit.
    return is_exiting_ && *status_ == W_EXITCODE(kExitCheckpointed, 0) ? 0 : *status_;
  }

 private:
  void start(const Go& go) {
    for (const std::string& entry : go.variables) putenv(strdup(entry.c_str()));
    settings_ = load_settings(setting_variables()).value();
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, kRoomForInput);
    signal(SIGCHLD, SIG_DFL);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    signals_.reset(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
    const pid_t self = getpid();
    child_ = fork();
    if (child_ < 0 || !signals_) fail(os_error("can't start a process"));
    if (child_ != 0) return outputs_.leave_to_task();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != self) _exit(kExitFailure);
    sigaddset(&before, settings_.signal);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    become_task(go);
  }

  [[noreturn]] void become_task(const Go& go) {
    const bool is_restart = !go.restart.empty();
    outputs_.become_task(is_restart);
    setenv(is_restart ? sys::kTaskVariable : kNewTaskVariable, name_.c_str(), 1);
    // Only a process with a mark believes what it is told about hkc's standard error.
    if (!is_restart) sys::JobMark::begin_job();
    const std::string bin = install_prefix() + "/bin/";
    Words command = is_restart ? Words{bin + "hkc-restart"} : Words{bin + "hkc", "run", "--"};
    for (const std::string& word : is_restart ? go.restart : program_) command.push_back(word);
    std::vector<char*> argv;
    for (std::string& word : command) argv.push_back(word.data());
    argv.push_back(nullptr);
    execv(argv[0], argv.data());
    log_error("{}", os_error("can't run {}", command[0]).message());
    _exit(kExitFailure);
  }

  void serve() {
    std::vector<pollfd> awaited{hub_.awaited(),
                                {signals_.get(), POLLIN, 0},
                                voter_.fd() >= 0 ? voter_.awaited() : pollfd{listener_.get(), POLLIN, 0},
                                {summons_ ? summons_->fd() : -1, POLLIN, 0}};
    const bool passes_output = !is_paused_ && hub_.unsent() < kMostUnsent;
    if (passes_output) outputs_.add_awaited(awaited);
    poll_until(awaited, Clock::now() + 1s);
    hub_.flush();
    if (passes_output) outputs_.pass_on(hub_);
    if (awaited[3].revents != 0) take_answer_to_summons();
    hear_hub();
    hear_voter();
    take_signals();
  }

  void take_signals() {
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      if (static_cast<int>(info.ssi_signo) == settings_.exit_signal) hub_.send(Kind::signal);
    }
    if (int status = 0; !status_ && waitpid(child_, &status, WNOHANG) == child_) {
      status_ = status;
      hub_.send(Kind::ended, encode(status));
    }
  }

  void hear_hub() {
    while (const std::optional<Frame> frame = hub_.receive()) {
      if (frame->kind == Kind::summons) summon(frame->as<bool>());
      if (frame->kind == Kind::backlog) is_paused_ = frame->as<bool>();
      if (frame->kind == Kind::exiting) is_exiting_ = true;
      if (frame->kind == Kind::clear) clear_node(frame->as<Words>());
      if ((frame->kind == Kind::terms || frame->kind == Kind::vote) && voter_.fd() >= 0)
        voter_.send(frame->kind, frame->bytes);
    }
    if (hub_.has_ended() && !status_) end_task();
  }

  // It gives up its GPU first if it can.
  void end_task() {
    const std::vector<control::Endpoint> listening = control::find_descendants(getpid());
    for (const control::Endpoint& each : listening)
      static_cast<void>(control::Call::send(each, control::Verb::end));
    voter_ = {};
    int status = 0;
    for (const auto deadline = Clock::now() + 5s; waitpid(child_, &status, WNOHANG) == 0; usleep(10'000)) {
      if (listening.empty() || Clock::now() > deadline) kill(child_, SIGKILL);
    }
    status_ = status;
  }

  void hear_voter() {
    if (voter_.fd() < 0) {
      std::optional<Caller> caller = accept_locally(listener_.get());
      if (!caller || !caller->is_own_user) return;
      voter_ = Connection(std::move(caller->socket));
    }
    voter_.flush();
    while (std::optional<Frame> frame = voter_.receive()) {
      if (frame->kind == Kind::hello) {
        auto hello = frame->as<Hello>();
        look_at_input(hello);
        frame->bytes = encode(hello);
      } else if (BytesIn(frame->bytes).get<group::Vote>().phase == group::Phase::stopped) {
        pass_on_all_output();
      }
      hub_.send(frame->kind, frame->bytes);
    }
    if (!voter_.has_ended()) return;
    voter_ = {};
    hub_.send(Kind::voter_gone);
  }

  // The bound is for a descendant that is not stopped, and keeps printing.
  void pass_on_all_output() {
    for (int reads = 0; reads < 4096 && outputs_.pass_on(hub_);) ++reads;
  }

  void summon(bool exit) {
    asks_to_exit_ = exit;
    const std::vector<control::Endpoint> found = control::find_descendants(getpid());
    Result<control::Call> call = found.empty() ? error("it has not started under hkc, or is a static program")
                                               : control::Call::send(found[0], control::Verb::join);
    if (!call) return hub_.send(Kind::unable, encode(Terms{call.error().what, "try again", true}));
    summons_ = std::move(*call);
  }

  // A task never answers. Whatever does is a job of its own, or has such jobs below it. They get the request,
  // as they would from a script that is no step.
  void take_answer_to_summons() {
    summons_.reset();
    hub_.send(Kind::busy);
    std::vector<control::Endpoint> asked = control::find_descendants(getpid());
    const control::Verb verb = asks_to_exit_ ? control::Verb::checkpoint_and_exit : control::Verb::checkpoint;
    while (!asked.empty()) {
      const control::Endpoint next = asked.back();
      asked.pop_back();
      const Result<control::Call> call = control::Call::send(next, verb);
      const Result<control::Reply> reply =
          !call ? call.error() : call->await([&] { outputs_.pass_on(hub_); });
      if (reply && reply->answer == control::Answer::wrapper)
        std::ranges::copy(control::find_descendants(next.pid), back_inserter(asked));
    }
    hub_.send(Kind::unable, encode(Terms{"it is a script around an MPI program, or is a job of its own",
                                         "have that script exec the program"}));
  }

  void clear_node(const Words& runs) const {
    const Status cleared = attempt([&] {
      const auto folders =
          store::Folders::find(settings_.dir, settings_.local_dir, store::node_name(settings_));
      store::Removal(folders, {runs.begin(), runs.end()}, {.node_only = true}).carry_out();
    });
    if (!cleared)
      log_warning("an earlier step's images stay on this node: {}", printable(cleared.error().message()));
  }

  // The hub closes the connection once it has all, so it knows the task's end before the launcher does.
  void say_goodbye() {
    pass_on_all_output();
    while (hub_.unsent() != 0 && !hub_.has_ended()) hub_.await(Clock::now() + 10ms);
    shutdown(hub_.fd(), SHUT_WR);
    while (hub_.await()) {
    }
  }

  const Words program_;
  const std::string name_ = new_socket_name();
  const Fd listener_ = listen_locally(name_);
  Settings settings_;
  TaskOutputs outputs_;
  Connection hub_;
  Connection voter_;  // The task's checkpoint thread or its hkc-restart, for one round.
  Fd signals_;
  pid_t child_ = 0;
  std::optional<control::Call> summons_;
  bool asks_to_exit_ = false;
  bool is_paused_ = false;
  bool is_exiting_ = false;
  std::optional<int> status_;
};

}  // namespace
}  // namespace hkc::jobs::steps

int main(int argc, char** argv) {
  if (argc < 3) {
    hkc::log_error("hkc-task is started by hkc itself; call mpirun or srun under 'hkc run --resume'");
    return 2;
  }
  const hkc::Result<int> status =
      hkc::attempt([&] { return hkc::jobs::steps::TaskParent(argv[1], {argv + 2, argv + argc}).run(); });
  if (status) hkc::end_like(*status);
  hkc::log_error("{}", status.error().message());
  return hkc::kExitFailure;
}
