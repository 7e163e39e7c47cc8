// The referee's dealings with the program: what each report means for the vote, and what the answer is.
#include <algorithm>

#include "src/base/log.h"
#include "src/jobs/failure_log.h"
#include "src/jobs/launch/voting/referee.h"
#include "src/jobs/launch/voting/tally.h"
#include "src/jobs/launch/voting/verdicts.h"

namespace hkc::jobs {
namespace {

constexpr unsigned kMissesToGiveUp = 2;

void warn_if_not_noted(const Status& noted) {
  if (!noted) log_warning("{}", noted.error().message());
}

}  // namespace

voting::Orders Referee::answer(const voting::Report& report, bool is_root) {
  using Event = voting::Report::Event;
  if (is_root && report.event == Event::restarted) on_restart(sequence_of(report.image));
  if (is_root && report.event != Event::exiting) {
    if (is_in_stretch() && report.run != state_.run) leave_unchecked("the job has become another run");
    state_.run = report.run;
  }
  if (!is_root) {
    on_obstacle("a process below the one that hkc run started uses the GPU");
  } else if (!report.obstacle.empty()) {
    on_obstacle(report.obstacle);
  } else if (report.event == Event::first_launch) {
    on_first_launch();
  } else if (report.event == Event::saved) {
    on_image(sequence_of(report.image));
  } else if (report.event == Event::stopped) {
    on_stop(report);
  } else if (report.event == Event::exiting) {
    start_->last_ballot = report.ballot;
  }
  has_had_report_ = true;
  if (start_->refusal) return {.action = voting::Orders::Action::end};
  if (!is_root) return {};
  start_->has_reported = true;
  if (report.event != Event::exiting) save_vote_state(settings_, state_);
  return orders();
}

voting::Orders Referee::orders() const {
  using Action = voting::Orders::Action;
  const Stretch& now = state_.stretch;
  if (state_.has_given_up) return {};
  if (now.awaits_rerun) return {.action = Action::end};
  if (!is_in_stretch()) {
    return {.action = Action::go_on,
            .stop_at = state_.to_skip == 0 ? std::optional<uint64_t>(0) : std::nullopt,
            .stops_on_request = state_.to_skip <= 1};
  }
  if (now.ended.empty()) return {.action = Action::go_on, .base = now.base, .stops_on_request = true};
  return {.action = Action::go_on, .base = now.base, .stop_at = now.ended.front().ballot.launches};
}

// Once the GPU has done some of the job's work, ending the job would do more harm than leaving it unchecked.
void Referee::on_obstacle(const std::string& reason) {
  if (start_->is_fresh && !is_in_stretch() && state_.to_skip == 0 && !state_.has_given_up) {
    start_->refusal = error("this job can't be voted on: {}", reason).advise("run it without --vote");
    return;
  }
  if (!std::exchange(state_.has_given_up, true))
    log_warning("voting ends here, and the job runs on unchecked: {}", reason);
  close_stretch(0);
}

// Within a stretch, this is a new program that knows nothing of it.
void Referee::on_first_launch() {
  if (is_in_stretch()) leave_unchecked("the program has called exec");
  state_.to_skip = 0;
}

void Referee::on_restart(uint64_t sequence) {
  start_->has_reported = true;
  start_->run_began = Clock::now();
  refused_reruns_ = 0;
  Stretch& now = stretch();
  if (is_in_stretch()) {
    for (const uint64_t each : start_->passed_over)
      warn_if_not_noted(journal_.note_abandoned(state_.run, each));
    now.awaits_rerun = false;
    const uint64_t base = sequence_of(now.base);
    std::erase_if(now.images, [&](const RunImage& each) { return each.sequence > sequence; });
    // An image that the job saved on its way out has not been reported.
    if (sequence > base && (now.images.empty() || now.images.back().sequence != sequence)) on_image(sequence);
    now.output.resize(now.images.empty() ? 0 : now.images.back().output_bytes);
    if (sequence < base) close_stretch(0);
  }
  hold_or_print(std::exchange(start_->early_output, ""));
}

void Referee::on_image(uint64_t sequence) {
  if (is_in_stretch()) {
    stretch().images.push_back({sequence, stretch().output.size()});
  } else if (state_.to_skip > 1) {
    --state_.to_skip;
  }
}

void Referee::on_stop(const voting::Report& report) {
  if (report.image.empty()) {
    // The first run of a stretch may as well end at a later launch.
    if (is_in_stretch() && stretch().ended.empty()) return;
    if (is_in_stretch()) return leave_unchecked("a checkpoint was refused at its end");
    if (start_->is_fresh && state_.to_skip == 0)
      return on_obstacle("it can't be checkpointed, since " + report.refusal);
    state_.to_skip = 1;
  } else if (is_in_stretch()) {
    on_image(sequence_of(report.image));
    end_run(report.ballot, report.image);
  } else if (!state_.has_given_up) {
    stretch().base = report.image;
    start_->run_began = Clock::now();
  }
}

// `image` is where the job would go on from; empty at the program's end.
void Referee::end_run(voting::Ballot ballot, const std::string& image) {
  using namespace std::chrono_literals;
  const uint64_t milliseconds = (Clock::now() - std::exchange(start_->run_began, Clock::now())) / 1ms;
  stretch().ended.push_back({std::move(ballot), stretch().images, milliseconds});
  const Count count = count_ballots(*rule_, stretch().ended);
  if (count == Count::run_again) {
    stretch().awaits_rerun = true;
    return;
  }
  count == Count::majority ? accept_majority() : accept_disagreement();
  const bool samples = rule_->every > 1 && count == Count::majority;
  close_stretch(samples ? rule_->every - 1 : 1);
  if (!samples && !state_.has_given_up) stretch().base = image;
}

void Referee::accept_majority() {
  const std::vector<EndedRun>& runs = stretch().ended;
  const EndedRun& winner = runs.back();
  const std::optional<uint64_t> end =
      winner.ballot.status ? std::nullopt : std::optional(winner.images.back().sequence);
  const unsigned votes = votes_for_latest(runs);
  for (size_t i = 0; i < runs.size(); ++i) {
    const EndedRun& run = runs[i];
    const std::optional<voting::Difference> difference = compare(run.ballot, winner.ballot);
    if (!difference) {
      if (end)
        warn_if_not_noted(
            note_verdict(settings_, state_.run, run.images.back().sequence, Verdict::confirmed));
      continue;
    }
    for (const RunImage& image : run.images)
      warn_if_not_noted(note_verdict(settings_, state_.run, image.sequence, Verdict::outvoted));
    for (const voting::SeenGpu& gpu : run.ballot.gpus) {
      if (gpu.is_used) state_.outvoted_gpus.push_back(gpu.uuid);
    }
    const std::string detail = fmt::format("run {} of {} on {} was outvoted: {}", i + 1, runs.size(),
                                           difference->gpus, difference->what);
    log_warning("{}; the job goes on from the majority", detail);
    warn_if_not_noted(log_failure(settings_.dir, {.job = settings_.job,
                                                  .cause = Cause::gpu_fault,
                                                  .detail = detail,
                                                  .from = sequence_of(stretch().base),
                                                  .newest = end,
                                                  .ran_s = run.milliseconds / 1000.0,
                                                  .action = "outvote"}));
  }
  state_.misses = 0;
  log_info("{} is confirmed by {} of {} runs", end ? fmt::format("checkpoint {}", *end) : "the job's end",
           votes, runs.size());
}

void Referee::accept_disagreement() {
  const std::vector<EndedRun>& runs = stretch().ended;
  if (!std::exchange(state_.has_told_of_disagreement, true)) {
    std::optional<voting::Difference> difference;
    for (size_t i = 0; !difference; ++i) difference = compare(runs.back().ballot, runs.at(i).ballot);
    log_warning(
        "{} runs of one stretch gave no majority: {}. Either the program does not repeat itself, as with "
        "floating-point atomics, or its GPUs fail often. It runs on unconfirmed, and voting ends if that "
        "happens "
        "twice in a row",
        runs.size(), difference->what);
  }
  if (++state_.misses >= kMissesToGiveUp) state_.has_given_up = true;
}

void Referee::close_stretch(unsigned to_skip) {
  start_->relay.print(stretch().output);
  stretch() = {};
  state_.to_skip = to_skip;
}

void Referee::leave_unchecked(const std::string& why) {
  log_warning("the stretch from checkpoint {} goes unchecked, since {}", sequence_of(stretch().base), why);
  close_stretch(1);
}

void Referee::count_miss() {
  if (++state_.misses < kMissesToGiveUp) return;
  state_.has_given_up = true;
  log_warning("voting ends here, and the job runs on unchecked: {} votes in a row have decided nothing",
              state_.misses);
}

}  // namespace hkc::jobs
