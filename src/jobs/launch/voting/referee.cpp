// The referee's dealings with the supervisor: what each start goes on from, its output, and its end.
#include "src/jobs/launch/voting/referee.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "src/base/log.h"
#include "src/host/stopped/common/family.h"
#include "src/jobs/launch/voting/tally.h"
#include "src/sys/job_mark.h"
#include "src/voting/other_gpu.h"

namespace hkc::jobs {
namespace {

constexpr size_t kMostHeldOutput = 256 << 20;

enum class Sender { stranger, root, below_root };

// hkc-restart's own processes lie between this one and the root, and have this one's mark.
Sender place_in_job(pid_t pid) {
  Sender sender = Sender::root;
  while (pid != getpid()) {
    const std::optional<host::ProcessFacts> facts = host::facts_of(pid);
    if (!facts || facts->parent == 0) return Sender::stranger;
    pid = facts->parent;
    if (sys::JobMark::of(pid) != sys::JobMark::own()) sender = Sender::below_root;
  }
  return sender;
}

}  // namespace

std::optional<ResumePoint> Referee::begin_start(const Task& task) {
  const bool is_first = !std::exchange(has_loaded_, true);
  if (is_first && task.rank == 0) state_ = load_vote_state(settings_);
  if (!rule_) {
    std::optional<ResumePoint> from = find_resume_point(settings_, task, journal_.read().value());
    if (!is_first || state_.run.empty()) return from;
    if (from && from->checkpoint.run == state_.run) OutputRelay().print(stretch().output);
    delete_vote_state(settings_);
    return from;
  }
  start_.emplace().mailbox.emplace();
  std::optional<ResumePoint> from = choose_image(task, journal_.read().value());
  start_->is_fresh = !from;
  return from;
}

std::optional<ResumePoint> Referee::choose_image(const Task& task, History history) {
  std::optional<ResumePoint> newest = find_resume_point(settings_, task, history);
  if (!newest || newest->checkpoint.run != state_.run) state_ = {};
  if (!newest || !stretch().awaits_rerun) return newest;
  const uint64_t base = sequence_of(stretch().base);
  for (uint64_t sequence = base + 1; sequence <= newest->checkpoint.sequence; ++sequence) {
    if (history.abandoned.emplace(state_.run, sequence).second) start_->passed_over.push_back(sequence);
  }
  std::optional<ResumePoint> rerun = find_resume_point(settings_, task, history);
  if (rerun && rerun->checkpoint.sequence == base) return rerun;
  // What the run has printed since its last image will come again.
  stretch().output.resize(stretch().images.empty() ? 0 : stretch().images.back().output_bytes);
  leave_unchecked("its first image is gone");
  return newest;
}

void Referee::enter_child() const {
  if (!start_) return;
  start_->relay.enter_child();
  setenv(voting::kRefereeVariable, start_->mailbox->name().c_str(), 1);
  if (state_.stretch.ended.empty() || !moves_reruns_) return;
  const std::vector<voting::SeenGpu>& gpus = state_.stretch.ended.back().ballot.gpus;
  if (const auto used = std::ranges::find_if(gpus, &voting::SeenGpu::is_used); used != gpus.end())
    setenv(voting::kWantedGpusVariable, voting::wanted_gpus_value(rank_gpus(state_), used->bytes).c_str(), 1);
}

void Referee::add_awaited(std::vector<pollfd>& awaited) const {
  if (!start_) return;
  start_->relay.add_awaited(awaited);
  if (start_->mailbox) awaited.push_back({start_->mailbox->fd(), POLLIN, 0});
}

void Referee::pump() {
  if (!start_) return;
  take_output();
  const std::optional<voting::Mailbox::Letter> letter =
      start_->mailbox ? start_->mailbox->take() : std::nullopt;
  const Sender sender = letter ? place_in_job(letter->sender) : Sender::stranger;
  if (sender == Sender::stranger) return;
  const Result<voting::Report> report = letter->read();
  if (!report) return log_debug("{}", report.error().what);
  take_output();
  const bool is_root = sender == Sender::root && !report->is_member;
  const voting::Orders given = answer(*report, is_root);
  // Before a script can go on to its next command.
  if (start_->refusal && !is_root) parent_.kill_children();
  letter->answer(given);
}

void Referee::take_output() {
  const std::string frames = start_->relay.take();
  if (is_in_stretch() && !start_->has_reported) {
    start_->early_output += frames;
  } else {
    hold_or_print(frames);
  }
}

void Referee::hold_or_print(const std::string& frames) {
  if (!is_in_stretch()) return start_->relay.print(frames);
  stretch().output += frames;
  if (stretch().output.size() <= kMostHeldOutput || stretch().awaits_rerun) return;
  leave_unchecked(
      fmt::format("it has printed more than the {} that can be held back", format_bytes(kMostHeldOutput)));
  count_miss();
}

bool Referee::end_start(int& wait_status, double seconds) {
  if (!start_) return false;
  // A process that waits for an answer can't be asked to end, and without the mailbox it would go on.
  if (start_->refusal) parent_.kill_descendants();
  start_->mailbox.reset();
  take_output();
  const auto end_cleanly = [&] {
    parent_.end_descendants();
    if (const Status noted = journal_.note_end(seconds, End::cleanly); !noted)
      log_warning("{}", noted.error().message());
  };
  if (start_->refusal) {
    end_cleanly();
    fail(*start_->refusal);
  }
  const bool is_refused = wait_status == W_EXITCODE(kExitFailure, 0) && !start_->last_ballot;
  if (is_refused) moves_reruns_ = false;
  bool goes_on = false;
  if (stretch().awaits_rerun && !start_->has_reported) {
    goes_on = is_refused && on_refused_rerun(wait_status);
  } else {
    if (WIFEXITED(wait_status) && is_in_stretch() && !stretch().awaits_rerun)
      on_exit(WEXITSTATUS(wait_status));
    goes_on = stretch().awaits_rerun;
  }
  if (!state_.run.empty()) save_vote_state(settings_, state_);
  if (!goes_on) return false;
  if (parent_.stop_signal() != 0) {
    wait_status = W_EXITCODE(kExitCheckpointed, 0);
    return false;
  }
  end_cleanly();
  return true;
}

// The first refusal may be the other GPU's fault.
bool Referee::on_refused_rerun(int& wait_status) {
  if (++refused_reruns_ == 1) return true;
  refused_reruns_ = 0;
  const std::optional<int> status = stretch().ended.back().ballot.status;
  leave_unchecked("it could not be restarted from its first image");
  count_miss();
  if (status) wait_status = W_EXITCODE(*status, 0);
  return !status;
}

// A program that ends because of a signal would not do so again.
void Referee::on_exit(int status) {
  if (start_->last_ballot && parent_.stop_signal() == 0) {
    start_->last_ballot->status = status;
    end_run(*start_->last_ballot, "");
  } else if (status == 0) {
    leave_unchecked(start_->last_ballot ? "a signal has ended it" : "the program has ended by _exit or exec");
  }
}

void Referee::finish(int status) {
  if (!start_) return;
  take_output();
  if (status == 0 && !has_had_report_)
    log_warning("there was no vote, since the program came to no launch at which it could be stopped");
  if (status == 0 || state_.run.empty()) return delete_vote_state(settings_);
  // Otherwise the job may never be resumed, and its last words may say why it has failed.
  if (status != kExitCheckpointed) {
    start_->relay.print(std::exchange(stretch().output, ""));
    for (RunImage& image : stretch().images) image.output_bytes = 0;
  } else if (!stretch().output.empty()) {
    log_info("the job's latest output is held back until it is resumed, and its vote is over");
  }
  save_vote_state(settings_, state_);
}

}  // namespace hkc::jobs
