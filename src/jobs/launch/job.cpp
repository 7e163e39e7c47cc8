#include "src/jobs/launch/job.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/base/process/relay.h"
#include "src/image/describe.h"
#include "src/jobs/failure_log.h"
#include "src/jobs/launch/fresh_start.h"
#include "src/jobs/launch/input_relay.h"
#include "src/jobs/launch/member_watch.h"
#include "src/jobs/launch/parent.h"
#include "src/jobs/launch/remnants.h"
#include "src/jobs/launch/resume_point.h"
#include "src/jobs/launch/spares.h"
#include "src/jobs/launch/steps/hub.h"
#include "src/jobs/launch/voting/referee.h"
#include "src/jobs/saved/clearing.h"
#include "src/store/snapshot_folder.h"
#include "src/sys/pipe_position.h"

namespace hkc::jobs {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kShellsSignalBase = 128;

int shell_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : kShellsSignalBase + WTERMSIG(wait_status);
}

// Also where a script or a launcher has turned it into a status. 0 if there was none.
int fatal_signal(int status) {
  return status > kShellsSignalBase && status < kShellsSignalBase + NSIG ? status - kShellsSignalBase : 0;
}

// A full disk must not stop a job that could go on.
void warn_unless(const Status& noted) {
  if (!noted) log_warning("{}", noted.error().message());
}

std::unique_ptr<InputRelay> relay_input(const Job& job, const Task& task) {
  if (!job.supervision) return nullptr;
  const Settings& settings = job.settings;
  return InputRelay::make({settings.dir, settings.history_limit != 0 ? settings.history_limit : UINT64_MAX},
                          [&] { return oldest_checkpoint_ns(settings, task); });
}

class Runner {
 public:
  explicit Runner(const Job& job)
      : job_(job),
        settings_(job.settings),
        journal_(settings_.dir, settings_.job),
        recovery_(job.supervision.value_or(Patience{})),
        parent_(settings_, job.has_launcher()),
        fresh_start_(settings_, task_, journal_),
        input_(relay_input(job, task_)) {
    if (watches_members() && settings_.steps && !job.vote) hub_.emplace(settings_, spares_, parent_);
  }

  // Returns the status to end with, as waitpid() gives it.
  int run() {
    if (leads()) end_last_start();
    if (leads()) lock_ = journal_.claim().value();
    if (hub_) hub_->tidy();
    const History history = journal_.read().value();
    // Slurm runs the same script again, --fresh included.
    const auto started_over = history.started_over_in.find(task_.rank);
    const bool starts_over = job_.fresh && (started_over == history.started_over_in.end() ||
                                            !is_before_a_requeue(started_over->second));
    const Status is_ours = starts_over ? Status() : check_newest_run(history);
    if (!starts_over && finished_before_a_requeue(history, !is_ours)) {
      if (leads()) log_info("the job {} finished before the requeue, and is not run again", settings_.job);
      return 0;
    }
    is_ours.value();
    if (leads() && history.running_since_ms) log_lost_start(history);
    if (starts_over) start_over(history);
    if (leads()) warn_unless(journal_.note_place(this_place(settings_.dir)));
    for (;;) {
      int wait_status = run_once();
      if (referee_.end_start(wait_status, ran_)) continue;
      const int status = true_status(wait_status);
      if (goes_on_after(status)) continue;
      referee_.finish(was_stopped_ ? kExitCheckpointed : status);
      if (finished_run_) clear_nodes();
      if (was_stopped_) return W_EXITCODE(kExitCheckpointed, 0);
      return wait_status == 0 && job_.supervision ? W_EXITCODE(status, 0) : wait_status;
    }
  }

 private:
  // Under mpirun, one rank keeps the books for all.
  bool leads() const { return task_.rank == 0; }

  // A launcher ends its ranks itself, and tells of each one's death.
  bool watches_members() const { return task_.count == 1 && !job_.has_launcher(); }

  // The root of a start dies with its `hkc run`, but not the root's descendants. They hold the journal's
  // lock.
  void end_last_start() const {
    const History history = journal_.read().value();
    if (history.marks.empty() || !journal_.is_own() || journal_.is_watched()) return;
    if (!job_.fresh && !check_newest_run(history)) return;
    if (const size_t count = end_remnants(history.marks, settings_.timeout))
      log_info("ended {} process{} that the job's last start had left running", count,
               count == 1 ? "" : "es");
  }

  Status check_newest_run(const History& history) const {
    const std::optional<store::Checkpoint> newest = newest_of_job(settings_, task_);
    if (!newest || history.is_over(newest->run)) return {};
    return check_claim(job_.claimant, *newest, settings_, task_);
  }

  // The images of the run that is given up stay until `hkc clean`.
  void start_over(const History& history) const {
    const std::optional<store::Checkpoint> newest = newest_of_job(settings_, task_);
    const SavedRun* saved = last_saved_run(settings_, task_, history);
    // None of its images may be readable.
    if (saved && (!newest || saved->run != newest->run) && !history.is_over(saved->run))
      journal_.note_starting_over(task_.rank, saved->run, this_allocation()).value();
    journal_.note_starting_over(task_.rank, newest ? newest->run : "", this_allocation()).value();
    const store::SnapshotFolder snapshots(settings_.dir, settings_.job, task_.rank);
    task_.count == 1 ? snapshots.delete_every_ranks() : snapshots.delete_all();
  }

  // A script may run several commands under one name. Tasks without MPI finish one by one, and only a
  // checkpoint of one of them shows that they are such.
  bool finished_before_a_requeue(const History& history, bool another_has_begun) const {
    const bool this_command =
        history.finished_before_a_requeue(task_.rank, job_.claimant.invocation.digest());
    if (another_has_begun) return this_command;
    if (job_.claimant.name_is_given && !this_command && !history.finished_before_a_requeue(task_.rank, ""))
      return false;
    if (is_before_a_requeue(history.finished_in)) return true;
    const auto own = history.task_finished_in.find(task_.rank);
    return own != history.task_finished_in.end() && is_before_a_requeue(own->second) &&
           std::ranges::any_of(history.last_saved,
                               [&](const auto& each) { return each.first != settings_.job; }) &&
           !find_resume_point(settings_, task_, history);
  }

  // MPI ranks, and programs that take buffer snapshots, are saved without the script around them. That may
  // exit 0 whatever became of them, so they note their own finish.
  bool script_hides_the_end(const History& history) const {
    const SavedRun* saved = last_saved_run(settings_, task_, history);
    return !from_ && saved && saved->under_script && !history.is_over(saved->run) &&
           newest_of_run(settings_, saved->run, {});
  }

  uint64_t newest_sequence() const {
    const std::optional<store::Checkpoint> newest = newest_of_job(settings_, task_);
    return newest && !journal_.read()->is_over(newest->run) ? newest->sequence : 0;
  }

  // It ran at least until its last checkpoint.
  void log_lost_start(const History& history) const {
    const std::optional<store::Checkpoint> newest = newest_of_job(settings_, task_);
    const double saved_at_ms = newest ? newest->created_ns / 1e6 : 0;
    const double ran = std::max(0.0, (saved_at_ms - static_cast<double>(*history.running_since_ms)) / 1000);
    warn_unless(log_failure(settings_.dir, {.job = settings_.job,
                                            .cause = Cause::lost,
                                            .detail = "the job ended together with its hkc run",
                                            .newest = newest ? std::optional(newest->sequence) : std::nullopt,
                                            .ran_s = ran,
                                            .since_failure_s = history.seconds_since_failure + ran,
                                            .action = "restart"}));
    warn_unless(journal_.note_end(ran, End::lost));
  }

  int run_once() {
    from_ = referee_.begin_start(task_);
    newest_before_ = newest_sequence();
    if (leads()) {
      if (from_)
        log_info("resuming the job {} from checkpoint {}", settings_.job, from_->checkpoint.sequence);
      warn_unless(journal_.note_start(job_.supervision.has_value()));
    }
    ran_ = 0;
    lost_hosts_.clear();
    looks_without_ranks_ = 0;
    if (from_) {
      fresh_start_.cancel();
    } else if (const Status ready = prepare_fresh_start(); !ready) {
      log_error("{}", ready.error().message());
      return W_EXITCODE(kExitFailure, 0);
    }
    const int input = input_ ? input_->open() : STDIN_FILENO;
    if (watches_members()) members_.begin(from_ ? from_->checkpoint.sequence : 0);
    if (hub_) hub_->begin();
    const Job::Words launcher = spares_.apply(job_.launcher, "");
    const Clock::time_point start = Clock::now();
    int status = parent_.run([&] { become_job(launcher, input); }, [&](int fd) { work_until_readable(fd); },
                             [&](pid_t child, int its_status) {
                               if (hub_) hub_->note_end_of(child, its_status);
                             });
    if (hub_) {
      hub_->wind_down(status);
      lost_hosts_ = hub_->replaced_hosts();
      if (hub_->has_cut_stop_short()) status = W_EXITCODE(0, settings_.exit_signal);
    }
    ran_ = std::chrono::duration<double>(Clock::now() - start).count();
    if (input_) input_->close();
    return status;
  }

  Status prepare_fresh_start() {
    if (input_ && !input_->has_whole_input()) {
      return error("there was no room to keep the standard input that the program has read")
          .advise("take checkpoints, or give the input as a file");
    }
    if (input_offset_ >= 0) lseek(STDIN_FILENO, input_offset_, SEEK_SET);
    // Each rank's history has what it did before MPI_Init, and rank 0's has all that came later.
    if (!leads()) {
      if (Status undone = await_undo(1); !undone) return undone;
    }
    const Status prepared = fresh_start_.prepare(job_.files);
    return prepared ? await_undo(task_.count) : prepared;
  }

  Status await_undo(uint32_t ranks) {
    const Clock::time_point deadline = Clock::now() + settings_.timeout;
    while (fresh_start_.awaits_ranks(ranks)) {
      if (parent_.stop_signal() != 0) return error("a signal came before the job's files were put back");
      if (Clock::now() > deadline) {
        return error("another task has not put the job's files back in time")
            .advise("see its message, raise HKC_TIMEOUT, or give all tasks --files=keep");
      }
      parent_.pause(std::chrono::milliseconds(50));
    }
    return {};
  }

  bool has_had_input() const {
    struct stat status{};
    if (fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode)) return status.st_size > input_offset_;
    return input_ && input_->has_had_input();
  }

  void become_job(const Job::Words& launcher, int input) const {
    if (hub_) hub_->enter_child();
    if (from_ && (job_.has_launcher() || task_.count > 1))
      setenv(sys::kForwardedInputVariable, has_had_input() ? "1" : "0", 1);
    referee_.enter_child();
    if (input != STDIN_FILENO) dup2(input, STDIN_FILENO);
    if (!from_) return job_.start(launcher);
    // The paths in an image that this process has seen saved are mapped already.
    host::files::RestoreOptions files = job_.files;
    if (from_->checkpoint.created_ns / 1'000'000 > started_ms_) files.maps.clear();
    job_.restart(launcher, from_->restart_arguments(settings_, files, job_.claimant));
  }

  void work_until_readable(int fd) {
    constexpr std::chrono::milliseconds kLook(1000);
    for (;;) {
      std::vector<pollfd> awaited{{fd, POLLIN, 0}};
      referee_.add_awaited(awaited);
      if (input_) std::ranges::copy(input_->awaited(), back_inserter(awaited));
      if (hub_) hub_->add_awaited(awaited);
      if (Clock::now() >= next_look_ || (hub_ && hub_->take_news_of_death())) {
        next_look_ = Clock::now() + kLook;
        if (job_.supervision && watches_members() && members_.calls_for_restart()) parent_.end_child();
        if (job_.has_launcher() && spares_.are_named()) watch_launcher();
      }
      const std::optional<Clock::time_point> deadline = fresh_start_.deadline();
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(
          std::min(deadline.value_or(next_look_), next_look_) - Clock::now());
      poll(awaited.data(), awaited.size(), std::max<int>(left.count(), 0));
      if (deadline && Clock::now() >= *deadline) fresh_start_.expire();
      referee_.pump();
      if (input_) input_->pump();
      if (hub_) hub_->pump();
      if (awaited[0].revents != 0) return;
    }
  }

  // After a loss, a launcher may wait for a host that it can't reach. Rank 0 holds the journal's lock, so
  // the hosts are probed once when that has been free for a while.
  void watch_launcher() {
    constexpr int kLooksBeforeProbe = 10;
    looks_without_ranks_ = Journal::is_shared(lock_) ? 0 : looks_without_ranks_ + 1;
    if (looks_without_ranks_ != kLooksBeforeProbe) return;
    lost_hosts_ = spares_.replace_lost(job_.launcher, "", job_.execute);
    if (!lost_hosts_.empty()) parent_.kill_child();
  }

  // As a shell gives it. Where the job has hidden the death of one of its processes, it is that of the death.
  int true_status(int wait_status) {
    const int status = shell_status(wait_status);
    const bool has_deaths = watches_members() && members_.end();
    fatal_death_.reset();
    if (status != 0 || has_deaths) parent_.await_writers();
    if (hub_) hub_->tidy();
    const bool as_asked = status == kExitCheckpointed || (status != 0 && parent_.stop_signal() != 0);
    if (watches_members() && (as_asked || WIFSIGNALED(wait_status))) parent_.end_descendants();
    if (has_deaths && !as_asked) fatal_death_ = members_.judge(status);
    if (!fatal_death_ || status != 0) return status;
    if (!job_.supervision)
      log_warning("the job has ended with status 0, but {}; --resume goes on from before that",
                  describe_death());
    return kShellsSignalBase + fatal_death_->signal;
  }

  std::string describe_death() const {
    return fmt::format("its process {} died of signal {} ({})", fatal_death_->pid, fatal_death_->signal,
                       strsignal(fatal_death_->signal));
  }

  bool goes_on_after(int status) {
    const History history = journal_.read().value();
    const bool faulted = !history.gpu_fault.empty() && status != 0;
    const int stop = parent_.stop_signal();
    // If the signal came too early for a checkpoint, the last one stands. A launcher tells of that in its own
    // way.
    const bool died_of_stop =
        stop != 0 && status != 0 && (fatal_signal(status) == stop || job_.has_launcher());
    was_stopped_ = died_of_stop && stop == settings_.exit_signal;
    const bool as_asked = status == kExitCheckpointed || died_of_stop;
    if (status == 0 && script_hides_the_end(history)) {
      was_stopped_ = stop != 0 && stop == settings_.exit_signal;
      if (task_.count == 1)
        log_warning("the script has ended, but its program did not finish; --resume goes on with it");
    } else if (status == 0) {
      note_finish(history);
    }
    fresh_start_.end(status == 0);
    if (!leads()) return false;
    if (status == 0 || (as_asked && !faulted)) {
      warn_unless(journal_.note_end(ran_, End::cleanly));
      return false;
    }

    FailureRecord record = describe(status, history);
    warn_unless(journal_.note_end(ran_, record.cause == Cause::refused ? End::cleanly : End::failed));
    if (const uint64_t newest = newest_sequence(); newest != 0) record.newest = newest;
    if (!job_.supervision || stop != 0 || !may_pass(record)) {
      warn_unless(log_failure(settings_.dir, record));
      return false;
    }
    return recover(record, history.snapshots);
  }

  void note_finish(const History& history) {
    finished_run_ = "";
    const std::optional<store::Checkpoint> newest = newest_of_job(settings_, task_);
    if (newest && !history.dropped_runs.contains(newest->run) &&
        !history.superseded_runs.contains(newest->run)) {
      const bool is_rank = newest->is_set() && !job_.has_launcher();
      warn_unless(journal_.note_finish({newest->run, is_rank ? task_.rank : 0, is_rank ? newest->ranks : 1}));
      finished_run_ = newest->run;
    }
    if (const std::string allocation = this_allocation(); !allocation.empty()) {
      warn_unless(
          journal_.note_finish({"", task_.rank, task_.count, allocation, job_.claimant.invocation.digest()}));
    }
  }

  // Only the launcher can reach the other nodes.
  void clear_nodes() {
    if (job_.has_launcher() && !finished_run_->empty() && settings_.levels.local != 0)
      parent_.run([&, launcher = spares_.apply(job_.launcher, "")] { job_.clear_nodes(launcher); },
                  [](int) {});
    if (hub_ && hub_->node_cleaner()) parent_.run(hub_->node_cleaner(), [](int) {});
    clear_node_after_finish(settings_, *finished_run_, [&](std::chrono::milliseconds time) {
      parent_.pause(time);
      return parent_.stop_signal() == 0;
    });
  }

  FailureRecord describe(int status, const History& history) const {
    FailureRecord record{.job = settings_.job,
                         .cause = Cause::exit,
                         .detail = fmt::format("it exited with status {}", status),
                         .status = status,
                         .ran_s = ran_,
                         .since_failure_s = history.seconds_since_failure + ran_,
                         .action = "exit"};
    if (from_) record.from = from_->checkpoint.sequence;
    if (!history.gpu_fault.empty()) {
      record.cause = Cause::gpu_fault;
      record.detail = history.gpu_fault;
    } else if (fatal_death_) {
      record.cause = Cause::signal;
      record.detail = describe_death();
    } else if (const int number = fatal_signal(status)) {
      record.cause = Cause::signal;
      record.detail = fmt::format("it died of signal {} ({})", number, strsignal(number));
    } else if (status == kExitFailure) {
      record.cause = Cause::refused;
      record.detail = from_ ? "it could not be restarted" : "it could not be started";
    }
    return record;
  }

  // Whether another try could end differently. A program's own status is its answer, but a launcher has no
  // other way to tell of a lost rank.
  bool may_pass(const FailureRecord& record) const {
    if (record.cause == Cause::exit) return job_.has_launcher();
    if (record.cause == Cause::refused) return from_.has_value();
    return fatal_death_ || record.status != kShellsSignalBase + SIGPIPE;
  }

  bool recover(FailureRecord& record, unsigned snapshots) {
    parent_.end_descendants();
    if (lost_hosts_.empty()) lost_hosts_ = spares_.replace_lost(job_.launcher, "", job_.execute);
    if (!lost_hosts_.empty()) {
      record.cause = Cause::host;
      record.detail = "it has lost " + lost_hosts_;
    }
    // A lost host says nothing against the checkpoint, and the spares put a limit on such restarts.
    const Response response = !lost_hosts_.empty() ? Response{}
                                                   : recovery_.after({record.from.value_or(0), newest_before_,
                                                                      record.newest.value_or(0), snapshots});
    // After a refusal an older image might be accepted, but only because it knows less of the job's files.
    const bool goes_back = response.distrust && record.cause != Cause::refused && go_back();
    record.action = response.give_up ? "give-up" : goes_back ? "go-back" : "restart";
    record.wait_s = std::chrono::duration<double>(response.wait).count();
    warn_unless(log_failure(settings_.dir, record));
    if (response.give_up) {
      log_error("the job failed: {}; giving up after {} restarts that got no further", record.detail,
                job_.supervision->retries);
      return false;
    }
    log_info("the job failed: {}; restarting{}{}", record.detail,
             response.wait.count() == 0 ? "" : " in " + image::describe_time(response.wait),
             goes_back ? fmt::format(" from an older checkpoint, since {} keeps failing", *record.from) : "");
    parent_.pause(response.wait);
    const int stop = parent_.stop_signal();
    was_stopped_ = stop != 0 && stop == settings_.exit_signal;
    return stop == 0;
  }

  bool go_back() const {
    const store::Checkpoint& failing = from_->checkpoint;
    std::set<uint64_t> passed_over = from_->passed_over;
    passed_over.insert(failing.sequence);
    if (!newest_of_run(settings_, failing.run, passed_over)) return false;
    const Status noted = journal_.note_abandoned(failing.run, failing.sequence);
    warn_unless(noted);
    return static_cast<bool>(noted);
  }

  const Job& job_;
  const Settings& settings_;
  const Task task_ = this_task();
  const off_t input_offset_ = lseek(STDIN_FILENO, 0, SEEK_CUR);
  const uint64_t started_ms_ = unix_time_ms();
  Journal journal_;
  Fd lock_;
  Recovery recovery_;
  Parent parent_;
  Spares spares_{settings_, job_.supervision.has_value()};
  std::optional<steps::Hub> hub_;
  FreshStart fresh_start_;
  MemberWatch members_{settings_, journal_, fresh_start_};
  Referee referee_{settings_, job_.vote, journal_, parent_};
  Clock::time_point next_look_;
  const std::unique_ptr<InputRelay> input_;
  bool was_stopped_ = false;
  std::optional<std::string> finished_run_;  // Once the job has finished. Empty if it took no checkpoint.

  // Of the last start.
  std::optional<ResumePoint> from_;
  std::optional<Death> fatal_death_;
  uint64_t newest_before_ = 0;
  double ran_ = 0;
  std::string lost_hosts_;  // That spares have replaced.
  int looks_without_ranks_ = 0;
};

}  // namespace

void run_job(const Job& job) {
  if (job.supervision && this_task().count > 1) {
    fail(error("one rank can't restart the others")
             .advise("put 'hkc run --supervise --' in front of mpirun or srun"));
  }
  if (job.supervision && job.has_launcher() && !job.settings.spares.empty() &&
      Spares::hosts_of(job.launcher, "").empty()) {
    fail(error("HKC_SPARES needs the job's hosts one by one, to put a spare in the place of any")
             .advise("name them with mpirun's -H or --hostfile, or srun's -w"));
  }
  make_folder(job.settings.dir).value();
  const int status = Runner(job).run();
  end_like(status);
}

}  // namespace hkc::jobs
