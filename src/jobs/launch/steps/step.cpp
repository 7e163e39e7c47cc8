// A step's launcher and its hkc-step.
#include "src/jobs/launch/steps/step.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/jobs/death_log.h"
#include "src/jobs/launch/steps/inheritance.h"
#include "src/jobs/steps/network.h"

namespace hkc::jobs::steps {
namespace {

constexpr std::chrono::seconds kTimeToEnd(10);

// Returns the end for the child. Ours never blocks.
Fd make_pipe(Fd& ours, bool ours_reads) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(os_error("can't make a pipe"));
  ours.reset(ends[ours_reads ? 0 : 1]);
  fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  return Fd(ends[ours_reads ? 1 : 0]);
}

Request moved(Request request, const std::vector<Move>& maps) {
  for (const Move& map : maps) {
    request.inheritance.folder = map.apply(request.inheritance.folder);
    for (std::string& word : request.command) word = map.apply_in_word(word);
  }
  return request;
}

StepCommand moved(StepCommand command, const Request& request) {
  command.words = request.command;
  command.launcher.assign(request.command.begin(), request.command.begin() + std::ssize(command.launcher));
  return command;
}

}  // namespace

Step::Step(const Surroundings& surroundings, Request request, StepCommand command)
    : surroundings_(surroundings), request_(std::move(request)), command_(std::move(command)) {}

Step::Step(const Surroundings& surroundings, SavedStep saved, StepCommand command, const Restart& restart)
    : surroundings_(surroundings),
      request_(moved(std::move(saved.request), restart.maps)),
      command_(moved(std::move(command), request_)),
      is_mpi_(saved.is_mpi),
      restart_{"--files=" + restart.file_policy},
      restart_ns_(restart.created_ns),
      tasks_(saved.tasks.size()) {
  const auto as_path = [](const std::string& path) { return path.empty() ? "/" : path; };
  for (const Move& map : restart.maps)
    restart_.push_back(fmt::format("--map={}={}", as_path(map.from), as_path(map.to)));
  restart_.push_back(surroundings.settings.dir);
  for (size_t rank = 0; rank < tasks_.size(); ++rank) tasks_[rank].saved = std::move(saved.tasks[rank]);
}

Step::~Step() {
  if (!ticket_path_.empty()) unlink(ticket_path_.c_str());
}

Inheritance Step::inheritance() const {
  Inheritance now = request_.inheritance;
  now.environment = on_present_allocation(now.environment, surroundings_.first_allocation,
                                          allocation_in(surroundings_.own.environment));
  return now;
}

void Step::launch() {
  const Settings& settings = surroundings_.settings;
  status_.reset();
  give_up_at_.reset();
  kill_at_.reset();
  early_ = {};
  connected_ = 0;
  if (!is_restart()) tasks_.clear();
  listener_ = listen_for_tasks(ticket_);
  if (!ticket_path_.empty()) unlink(ticket_path_.c_str());
  ticket_path_ = fmt::format("{}/.{}.step-{}", settings.dir, settings.job, random_word().substr(0, 16));
  write_file(ticket_path_, encode(ticket_), 0600).value();
  const Words words =
      command_.with(surroundings_.spares.apply(command_.launcher, request_.inheritance.folder),
                    {install_prefix() + "/libexec/hkc/hkc-task", ticket_path_});
  const std::array<Fd, 3> streams{make_pipe(input_, false), make_pipe(outputs_[0], true),
                                  make_pipe(outputs_[1], true)};
  launcher_ = fork();
  if (launcher_ < 0) fail(os_error("can't start a process"));
  if (launcher_ != 0) return static_cast<void>(setpgid(launcher_, launcher_));

  // Signals for the job are the script's to take. Given TERM, mpirun would kill its ranks before they are
  // saved.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  signal(SIGHUP, SIG_DFL);
  sigset_t mask;
  sigemptyset(&mask);
  if (command_.kind == sys::Launcher::mpirun) sigaddset(&mask, SIGTERM);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  for (int fd = 0; fd < std::ssize(streams); ++fd) dup2(streams[fd].get(), fd);
  const Status became = attempt([&] { become_launcher(words, inheritance(), surroundings_.own); });
  log_error("{}", became.error().message());
  _exit(kExitFailure);
}

void Step::attach(Connection stand_in, pid_t pid) {
  stand_in_.take_over(std::move(stand_in));
  stand_in_pid_ = pid;
}

void Step::add_awaited(std::vector<pollfd>& awaited) const {
  if (!is_cancelled_) awaited.push_back(stand_in_.awaited());
  awaited.push_back({listener_.get(), POLLIN, 0});
  if (unsent_input_ && !is_in_round_) awaited.push_back({input_.get(), POLLOUT, 0});
  for (const Fd& output : outputs_) awaited.push_back({output.get(), POLLIN, 0});
  for (const auto& [caller, since] : callers_) awaited.push_back(caller.awaited());
  for (const TaskLink& task : tasks_) awaited.push_back(task.link.awaited());
}

void Step::pump(bool may_start) {
  if (!is_cancelled_) hear_stand_in();
  // A launcher may wait for a host that it can't reach.
  if (death_ != 0 && !kill_at_ && (is_mpi_ || command_.kind == sys::Launcher::mpirun))
    kill_at_ = Clock::now() + kTimeToEnd;
  if (!status_ && kill_at_ && Clock::now() > *kill_at_) kill(-launcher_, SIGKILL);
  meet_tasks();
  if (!has_started_ && !status_ && !kill_at_ && !was_signalled_ && connected_ != 0 &&
      connected_ == tasks_.size()) {
    give_up_at_.reset();
    if (may_start || is_restart()) start();
  }
  for (size_t rank = 0; rank < tasks_.size(); ++rank) hear_task(rank);
  hear_launcher();
  pass_input_on();
}

void Step::hear_stand_in() {
  stand_in_.flush();
  while (std::optional<Frame> frame = stand_in_.receive()) {
    if (frame->kind == Kind::backlog) stand_in_is_full_ = frame->as<bool>();
    if (frame->kind == Kind::input) unsent_input_ = std::move(frame->bytes);
    if (frame->kind != Kind::signal) continue;
    const int number = frame->as<int>();
    if (number != SIGUSR2) {
      was_signalled_ = true;
      note_trouble(0);
    }
    signal_launcher(number);
  }
  if (stand_in_.has_ended() && !is_exiting_) cancel();
}

// Not during a round: hkc-step keeps a piece until it is taken, so one that comes then is in the image.
void Step::pass_input_on() {
  if (!unsent_input_ || is_in_round_ || !input_) return;
  if (unsent_input_->empty()) input_.reset();
  const ssize_t written = input_ ? write(input_.get(), unsent_input_->data(), unsent_input_->size()) : 0;
  if (written < 0 && errno != EAGAIN) input_.reset();
  if (written < 0) return;
  has_had_input_ |= written > 0 && !request_.input_is_terminal;
  unsent_input_->erase(0, written);
  if (!unsent_input_->empty()) return;
  unsent_input_.reset();
  stand_in_.send(Kind::input_taken);
}

void Step::hear_launcher() {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    for (std::array<char, 16 << 10> piece; outputs_[index];) {
      const ssize_t size = read(outputs_[index].get(), piece.data(), piece.size());
      if (size == 0) outputs_[index].reset();
      if (size <= 0) break;
      early_[index].append(piece.data(), size);
    }
    // Until then, the step may yet be run in another way.
    if (!is_cancelled_ && ((has_started_ && !is_restart()) || is_reported_)) {
      if (!early_[index].empty())
        stand_in_.send(index == 0 ? Kind::out : Kind::err, std::exchange(early_[index], ""));
    }
  }
}

void Step::signal_launcher(int number) const {
  // To mpirun the two mean the same.
  if (!status_)
    kill(launcher_, number == SIGTERM && command_.kind == sys::Launcher::mpirun ? SIGHUP : number);
}

bool Step::note_end_of(pid_t child, int status) {
  if (child != launcher_ || status_) return false;
  status_ = status;
  if (WIFSIGNALED(status)) note_trouble(is_violent(WTERMSIG(status)) ? WTERMSIG(status) : SIGKILL);
  for (size_t rank = 0; rank < tasks_.size(); ++rank) {
    hear_task(rank);
    tasks_[rank].link = {};
  }
  hear_launcher();
  outputs_ = {};
  input_.reset();
  listener_.reset();
  callers_.clear();
  return true;
}

// Each hkc-task ends its task when its connection closes, and then the launcher ends by itself.
void Step::cancel() {
  is_cancelled_ = true;
  note_trouble(0);
  listener_.reset();
  callers_.clear();
  for (TaskLink& task : tasks_) task.link = {};
  if (!has_started_) signal_launcher(SIGTERM);
  if (!kill_at_) kill_at_ = Clock::now() + kTimeToEnd;
}

void Step::report_status() {
  is_reported_ = true;
  hear_launcher();
  stand_in_.send(Kind::ended, encode(*status_));
}

void Step::decline() {
  early_ = {};
  is_reported_ = true;
  stand_in_.send(Kind::declined);
}

std::string Step::replace_lost_hosts() const {
  return surroundings_.spares.replace_lost(
      command_.launcher, request_.inheritance.folder,
      [&](const Words& probe) { become_launcher(probe, inheritance(), surroundings_.own); });
}

void Step::note_trouble(int death) {
  if (!std::exchange(has_trouble_, true)) death_ = death;
}

}  // namespace hkc::jobs::steps
