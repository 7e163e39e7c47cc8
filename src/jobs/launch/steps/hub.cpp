#include "src/jobs/launch/steps/hub.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/host/stopped/common/family.h"
#include "src/jobs/death_log.h"
#include "src/jobs/launch/steps/inheritance.h"
#include "src/jobs/saved/step_images.h"

namespace hkc::jobs::steps {
namespace {

using namespace std::chrono_literals;

// mpirun sends TERM only to end a step that has failed, and KILL within this time.
constexpr auto kMpirunsGrace = 3s;

void warn_on_error(const std::function<void()>& work) {
  if (const Status done = attempt(work); !done) log_warning("{}", done.error().message());
}

// The line that says most about why a launcher has failed.
std::string reason_for_failure(const Step& step) {
  const std::string& text = step.early_messages();
  if (const size_t at = text.find("hkc: "); at != std::string::npos)
    return printable(text.substr(at + 5, text.find('\n', at) - at - 5));
  const int status = *step.status();
  return fmt::format("its launcher has ended with status {}",
                     WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace

Hub::Hub(const Settings& settings, Spares& spares, Parent& parent)
    : settings_(settings), parent_(parent), surroundings_{settings, spares} {}

void Hub::tidy() const {
  warn_on_error([&] { delete_unfinished(settings_); });
}

// With a new name each time, so that nothing which is left of the last start can call.
void Hub::begin() {
  name_ = new_socket_name();
  listener_ = listen_locally(name_);
  surroundings_.first_allocation = allocation_in(surroundings_.own.environment);
  surroundings_.history.clear();
  cancelled_.clear();
  declined_.clear();
  replaced_hosts_.clear();
  has_cut_stop_short_ = false;
}

void Hub::enter_child() const {
  set_limits(surroundings_.own.limits);
  setenv(sys::kHubVariable,
         fmt::format("{} {}/libexec/hkc/{}", name_, install_prefix(), sys::kStandInName).c_str(), 1);
}

void Hub::add_awaited(std::vector<pollfd>& awaited) const {
  awaited.push_back({listener_.get(), POLLIN, 0});
  for (const Visitor& visitor : visitors_) awaited.push_back(visitor.connection.awaited());
  if (round_) awaited.push_back(round_->awaited());
  for (const auto& step : steps_) step->add_awaited(awaited);
}

void Hub::pump() {
  if (round_) round_->hear_root();
  if (round_ && round_->root_has_left()) close_round();
  meet_visitors();
  for (const auto& step : steps_) {
    const bool had_started = step->has_started();
    step->pump(!round_ || !round_->holds_starts());
    if (step->has_started() && !had_started && !gone_runs_.empty()) step->clear_nodes(gone_runs_);
    if (step->has_got_exit_signal() && !is_stopping()) parent_.take_signal(settings_.exit_signal);
    if (step->status() && !step->is_reported() && !step->is_cancelled()) settle(*step);
  }
  if (round_) round_->advance();
  for (const auto& step : steps_) attend_to_waiting_tasks(*step);
  std::ranges::copy_if(steps_, back_inserter(cancelled_),
                       [](const auto& step) { return step->is_over() && step->is_awaited(); });
  may_have_images_ |= std::erase_if(steps_, [](const auto& step) { return step->is_over(); }) != 0;
}

void Hub::note_end_of(pid_t child, int status) {
  if (std::ranges::any_of(steps_, [&](const auto& step) { return step->note_end_of(child, status); })) pump();
}

bool Hub::is_stopping() const {
  return settings_.exit_signal != 0 && parent_.known_stop_signal() == settings_.exit_signal;
}

void Hub::meet_visitors() {
  while (std::optional<Caller> caller = listener_ ? accept_locally(listener_.get()) : std::nullopt) {
    Visitor visitor{Connection(std::move(caller->socket)), caller->pid};
    // As under su. It can do without the hub.
    caller->is_own_user ? visitors_.push_back(std::move(visitor)) : visitor.connection.send(Kind::declined);
  }
  visitors_.remove_if([&](Visitor& visitor) {
    const std::optional<Frame> frame = visitor.connection.receive();
    if (!frame) return visitor.connection.has_ended();
    warn_on_error([&] {
      if (frame->kind == Kind::request) take_request(visitor, frame->as<Request>());
      if (frame->kind == Kind::hello) open_round(visitor, frame->as<Hello>());
    });
    return true;
  });
}

void Hub::take_request(Visitor& visitor, Request request) {
  for (const auto& step : steps_) {
    if (step->request().id == request.id && !step->is_cancelled() && step->stand_in_pid() == 0)
      return step->attach(std::move(visitor.connection), visitor.pid);
  }
  if (request.has_started) fail(error("{} was not saved with its script", describe_step(request)));
  drop_what_is_unchanged(request.inheritance, surroundings_.own);
  const Result<bool> launched = attempt([&] {
    std::optional<StepCommand> command = StepCommand::read(request).value();
    if (!command) return false;
    set_limits({{RLIMIT_NOFILE, RLIM_INFINITY}});
    auto step = std::make_shared<Step>(surroundings_, request, std::move(*command));
    step->launch();
    step->attach(std::move(visitor.connection), visitor.pid);
    steps_.push_back(std::move(step));
    return true;
  });
  if (!launched) note_declined(request, visitor.pid, launched.error());
  if (!launched || !*launched) visitor.connection.send(Kind::declined);
}

void Hub::note_declined(const Request& request, pid_t pid, const Error& why) {
  const Error named = why.within(describe_step(request) + " can't be saved");
  log_warning("{}", named.message());
  if (const std::optional<host::ProcessFacts> facts = host::facts_of(pid))
    declined_.push_back({pid, facts->start_ticks, named});
}

void Hub::open_round(Visitor& visitor, Hello hello) {
  if (round_) close_round();
  Steps steps;
  std::optional<Error> obstacle;
  if (hello.restart) {
    surroundings_.first_allocation = hello.restart->record.allocation;
    may_have_images_ = true;
    const Status launched = attempt([&] { steps = restart_steps(*hello.restart); });
    if (!launched) obstacle = launched.error();
    if (launched && steps.empty()) return;
  } else {
    std::ranges::copy_if(steps_, back_inserter(steps), [](const auto& step) {
      return step->has_started() && !step->is_over() && !step->never_ran();
    });
    std::erase_if(declined_, [](const Declined& each) {
      const std::optional<host::ProcessFacts> facts = host::facts_of(each.pid);
      return !facts || facts->has_ended() || facts->start_ticks != each.start_ticks;
    });
    if (!declined_.empty()) obstacle = declined_[0].why.advise("try again when it has ended");
  }
  round_.emplace(surroundings_, std::move(visitor.connection), std::move(hello), std::move(steps),
                 is_stopping());
  if (obstacle) round_->refuse(*obstacle);
}

Steps Hub::restart_steps(const Restart& restart) {
  Steps steps;
  for (SavedStep saved : restart.record.steps) {
    // It was read in the same way before the checkpoint, and this may be another machine.
    saved.request.root = own_root();
    const std::optional<StepCommand> command = StepCommand::read(saved.request).value();
    if (!command) fail(error("can't start {} again", describe_step(saved.request)));
    set_limits({{RLIMIT_NOFILE, RLIM_INFINITY}});
    auto step = std::make_shared<Step>(surroundings_, std::move(saved), *command, restart);
    step->launch();
    steps_.push_back(steps.emplace_back(std::move(step)));
  }
  return steps;
}

// By now the script has deleted its old images.
void Hub::close_round() {
  round_->advance();
  round_->refuse(error("the script has given up"));
  const bool was_checkpoint = !round_->is_restart();
  if (was_checkpoint && round_->root_has_finished()) tidy();
  round_.reset();
  if (was_checkpoint) sweep();
}

void Hub::sweep() {
  if (!may_have_images_) return;
  warn_on_error([&] {
    std::set<std::string> running;
    for (const auto& step : steps_) {
      for (const TaskLink& task : step->tasks()) running.insert(task.saved.run);
    }
    const Swept swept = sweep_step_images(settings_, running);
    may_have_images_ = swept.has_left_some;
    if (swept.gone.empty() || !node_cleaner_) return;
    gone_runs_.insert(gone_runs_.end(), swept.gone.begin(), swept.gone.end());
    for (const auto& step : steps_) {
      if (step->has_started()) step->clear_nodes({swept.gone.begin(), swept.gone.end()});
    }
  });
}

// A task that wants a checkpoint, as for a signal or by hkc.h, waits while the script is asked for one.
void Hub::attend_to_waiting_tasks(Step& step) {
  size_t waiting = 0;
  Hello all;
  for (const TaskLink& task : step.tasks()) {
    if (!task.hello) continue;
    ++waiting;
    all.is_wanted |= task.hello->is_wanted;
    all.exit |= task.hello->exit;
    all.urgent |= task.hello->urgent;
  }
  if (waiting == 0 || (round_ && round_->holds_starts())) {
    step.waiting_since.reset();
    step.has_asked = false;
    return;
  }
  if (!step.waiting_since) step.waiting_since = Clock::now();
  const auto waited = Clock::now() - *step.waiting_since;
  // A summons may come late, and one rank wakes all the others.
  const bool is_stray = !all.is_wanted && (waiting == step.tasks().size() || waited > 1s);
  if (const std::optional<Error> obstacle = step.obstacle();
      obstacle || is_stray || waited > settings_.patience + 30s) {
    const Error why = obstacle.value_or(error("its script takes no checkpoint now"));
    return turn_away(step, {.refusal = why.what,
                            .advice = why.advice,
                            .job_is_stopping = is_stopping() && !step.was_signalled()});
  }
  const bool may_be_ended =
      all.urgent && step.command().kind == sys::Launcher::mpirun && waited < kMpirunsGrace;
  if (!all.is_wanted || may_be_ended || std::exchange(step.has_asked, true) || is_stopping()) return;
  parent_.take_signal(all.exit && settings_.exit_signal != 0 ? settings_.exit_signal : settings_.signal);
}

void Hub::settle(Step& step) {
  const Result<Settings> used = apply_settings(settings_, step.variables());
  if (step.has_started() && used && used->levels.local != 0) {
    Words command = surroundings_.spares.apply(step.command().launcher, step.request().inheritance.folder);
    command.emplace_back("env");
    std::ranges::copy(step.variables(), back_inserter(command));
    command.insert(command.end(), {install_prefix() + "/bin/hkc", "clean", "--node-only", "--quiet", "--job",
                                   settings_.job});
    node_cleaner_ = [this, command, given = step.inheritance()] {
      become_launcher(command, given, surroundings_.own);
    };
  }
  if (step.is_exiting()) return step.cancel();
  if (step.is_restart() ||
      (!step.has_started() && *step.status() != 0 && !step.was_signalled() && !is_stopping()))
    return settle_failed_launch(step);
  if (*step.status() == 0 || step.was_signalled()) return step.report_status();

  has_cut_stop_short_ = is_stopping();
  if (!has_cut_stop_short_ && replaced_hosts_.empty() && step.death() != 0)
    replaced_hosts_ = step.replace_lost_hosts();
  if (has_cut_stop_short_ || !replaced_hosts_.empty()) {
    parent_.kill_child();
    return step.cancel();
  }
  if (step.death() != 0) {
    DeathLog(settings_.dir, settings_.job).note_death(step.stand_in_pid(), step.death());
    has_news_of_death_ = true;
  }
  step.report_status();
}

void Hub::settle_failed_launch(Step& step) {
  if (!step.has_started() && !step.replace_lost_hosts().empty() && attempt([&] { step.launch(); })) return;
  if (step.is_restart()) {
    static_cast<void>(write_all(STDERR_FILENO, step.early_messages()));
    if (round_)
      round_->refuse(
          error("can't start {} again: {}", describe_step(step.request()), reason_for_failure(step)));
    return step.cancel();
  }
  // That is srun's own failure, such as a step that was cancelled while it waited.
  if (step.command().kind == sys::Launcher::srun && *step.status() == W_EXITCODE(1, 0))
    return step.report_status();
  note_declined(step.request(), step.stand_in_pid(), {reason_for_failure(step)});
  step.decline();
}

void Hub::wind_down(int wait_status) {
  if (round_) round_->hear_root();
  if (round_) close_round();
  const auto has_work = [&] { return !steps_.empty() || !visitors_.empty(); };
  for (pump(); has_work();) {
    for (const auto& step : steps_) {
      if (!step->is_exiting() && !step->is_cancelled() && (wait_status != 0 || parent_.stop_signal() != 0))
        step->cancel();
    }
    if (wait_status != 0 || parent_.stop_signal() != 0) {
      listener_.reset();
      visitors_.clear();
    }
    std::vector<pollfd> awaited;
    add_awaited(awaited);
    poll_until(awaited, Clock::now() + 10ms);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) note_end_of(ended, status);
    pump();
  }
  listener_.reset();
  round_.reset();
  sweep();
}

}  // namespace hkc::jobs::steps
