#include "src/jobs/launch/steps/round.h"

#include <algorithm>

#include "src/group/refusal.h"
#include "src/jobs/saved/step_images.h"

namespace hkc::jobs::steps {
namespace {

using group::Vote;

// The votes of a checkpoint, and the number of those of a restart.
enum : int { kPlan, kHold, kScriptRecorded, kTasksRecorded, kCommit };
constexpr int kRestartVotes = 4;

// A rank that waits for the others can't finish MPI_Init, and they may be waiting for that.
constexpr std::chrono::seconds kTimeToGather(15);

Error about(const Step& step, const Error& why) { return why.within(describe_step(step.request())); }

Error about(const Step& step, size_t rank, const Error& why) {
  return about(step, why.within(fmt::format("task {}", rank)));
}

// Ranks tell each other, so their reasons may name one already.
Error reason_in(const Vote& vote) {
  return {vote.what, vote.advice, (vote.flags & Vote::kLost) != 0 ? ENODATA : 0};
}

}  // namespace

void turn_away(Step& step, const Terms& terms) {
  for (TaskLink& task : step.tasks()) {
    if (std::exchange(task.hello, std::nullopt)) task.link.send(Kind::terms, encode(terms));
  }
}

Round::Round(Surroundings& surroundings, Connection root, Hello hello, Steps steps, bool job_is_stopping)
    : surroundings_(surroundings),
      root_(std::move(root)),
      hello_(std::move(hello)),
      steps_(std::move(steps)),
      job_is_stopping_(job_is_stopping || hello_.urgent),
      patience_(2 * surroundings.settings.timeout + std::chrono::seconds(5)),
      deadline_(Clock::now() + std::min<std::chrono::milliseconds>(patience_, kTimeToGather)) {
  for (const auto& step : steps_) step->enter_round(false);
  if (is_restart()) {
    stage_ = Stage::voting;
    deadline_ = Clock::time_point::max();
    return;
  }
  if (std::ranges::any_of(steps_, [](const auto& step) { return step->obstacle().has_value(); })) return;
  for (const auto& step : steps_) {
    for (TaskLink& task : step->tasks()) {
      task.unable.reset();
      task.is_busy = false;
      if (!task.hello) task.link.send(Kind::summons, encode(hello_.exit));
    }
  }
}

bool Round::holds_starts() const {
  return !root_has_left() &&
         (steps_.empty() ? !has_snapshot_ : (stage_ != Stage::ended && passed_ <= kTasksRecorded));
}

void Round::hear_root() {
  root_.flush();
  while (const std::optional<Frame> frame = root_.receive()) {
    has_snapshot_ |= frame->kind == Kind::go;
    if (frame->kind != Kind::vote) continue;
    root_vote_ = BytesIn(frame->bytes).get<Vote>();
    root_has_finished_ |= root_vote_->phase == group::Phase::commit || root_vote_->refused();
  }
}

void Round::advance() {
  if (stage_ == Stage::ended) return;
  const Status going = attempt([&] {
    stage_ == Stage::gathering ? gather() : count_votes();
    if (stage_ != Stage::ended && root_has_left()) fail(error("the script has given up"));
  });
  if (!going) refuse(going.error(), going.error().os_error == ENODATA);
}

void Round::check_steps() const {
  for (const auto& step : steps_) {
    if (!is_restart()) {
      if (const std::optional<Error> obstacle = step->obstacle()) fail(about(*step, *obstacle));
    } else if (std::ranges::any_of(step->tasks(), &TaskLink::has_ended)) {
      fail(about(*step, error("the restart of one of its tasks has ended")));
    }
  }
}

void Round::gather() {
  check_steps();
  const bool is_busy = std::ranges::any_of(
      steps_, [](const auto& step) { return std::ranges::any_of(step->tasks(), &TaskLink::is_busy); });
  bool has_all = true;
  for (const auto& step : steps_) {
    for (size_t rank = 0; rank < step->tasks().size(); ++rank) {
      const TaskLink& task = step->tasks()[rank];
      if (task.unable) fail(about(*step, rank, {task.unable->refusal.value_or(""), task.unable->advice}));
      if (task.hello) {
        if (const std::optional<Error> obstacle = step->input_obstacle(*task.hello))
          fail(about(*step, *obstacle));
      } else if (!is_busy && Clock::now() > deadline_) {
        fail(about(
            *step, rank,
            error("it did not answer in time, and may be stopped or hung").advise("ask again once it runs")));
      }
      has_all &= task.hello.has_value();
    }
  }
  if (has_all) begin_voting();
}

void Round::begin_voting() {
  Terms terms{.has_steps = !steps_.empty(),
              .exit = hello_.exit,
              .urgent = hello_.urgent,
              .job_is_stopping = job_is_stopping_,
              .history = hello_.history};
  for (const auto& step : steps_) {
    step->enter_round(
        std::ranges::any_of(step->tasks(), [](const TaskLink& task) { return task.hello->is_rank; }));
    turn_away(*step, terms);
  }
  terms.job_is_stopping = false;
  terms.record.allocation = surroundings_.first_allocation;
  root_.send(Kind::terms, encode(terms));
  // A step that starts before the script's first epoch finds no such folder, and joins at its own first
  // round.
  surroundings_.history = hello_.history;
  stage_ = steps_.empty() ? Stage::ended : Stage::voting;
  deadline_ = Clock::now() + patience_;
}

void Round::count_votes() {
  if (root_vote_ && root_vote_->refused()) fail(reason_in(*root_vote_));
  Vote sum = root_vote_.value_or(Vote{});
  std::optional<Error> late;
  if (!root_vote_) late = error("the script did not answer in time");
  for (const auto& step : steps_) {
    for (size_t rank = 0; rank < step->tasks().size(); ++rank) {
      TaskLink& task = step->tasks()[rank];
      if (task.vote && task.vote->refused())
        fail(is_restart() ? about(*step, reason_in(*task.vote)) : about(*step, rank, reason_in(*task.vote)));
      if (task.has_left_round && !is_restart())
        fail(about(*step, rank, error("it has given up").advise("try again")));
      if (!task.vote) {
        if (!late) late = about(*step, rank, error("it did not answer in time, and may be stopped or hung"));
        continue;
      }
      if (task.vote->run[0] != '\0') task.saved.run = task.vote->run;
      Vote own = *task.vote;
      own.phase = sum.phase;
      sum.add(own);
    }
    if (!late && !is_restart() && passed_ == kHold && !step->has_flushed())
      late = about(*step, error("its output is not taken"));
  }
  check_steps();
  if (late && Clock::now() > deadline_) fail(late->advise("ask again once it runs, or raise HKC_TIMEOUT"));
  if (!late) on_passed(sum);
}

void Round::on_passed(Vote& sum) {
  const int vote = passed_;
  const bool is_last = is_restart() ? vote == kRestartVotes - 1 : vote == kCommit;
  if (!is_restart()) {
    if (vote == kPlan) created_ns_ = sum.created_ns;
    // As in the checkpoint sequence, this figure is how long the largest image may take.
    if (vote == kPlan) patience_ += std::chrono::milliseconds(sum.figures.stall_us / 1000);
    if (vote == kHold) mark_unfinished(surroundings_.settings, created_ns_);
    if (vote == kCommit) mark_finished(surroundings_.settings, created_ns_);
    deadline_ = Clock::now() + patience_;
  }
  for (const auto& step : steps_) {
    if (is_last && is_restart()) step->note_restarted();
    if (is_last && hello_.exit) step->note_exit();
  }
  ++passed_;
  send_to_all(sum);
  if (!is_restart() && vote == kHold) {
    Record record{surroundings_.first_allocation};
    for (const auto& step : steps_) record.steps.push_back(step->to_save());
    root_.send(Kind::record, encode(record));
  }
  if (is_last) end();
}

void Round::send_to_all(const Vote& sum) {
  const std::string bytes = BytesOut().put(sum).take();
  root_vote_.reset();
  root_.send(Kind::vote, bytes);
  for (const auto& step : steps_) {
    for (TaskLink& task : step->tasks()) {
      task.vote.reset();
      task.link.send(Kind::vote, bytes);
    }
  }
}

void Round::refuse(const Error& why, bool is_lost) {
  if (stage_ == Stage::gathering) {
    Terms terms{why.what, why.advice, why.advice.starts_with("try again")};
    root_.send(Kind::terms, encode(terms));
    terms.job_is_stopping = job_is_stopping_;
    for (const auto& step : steps_) turn_away(*step, terms);
  } else if (stage_ == Stage::voting) {
    Vote sum = group::vote_against(0, why);
    sum.phase = passed_ == kPlan ? group::Phase::plan : group::Phase::stopped;
    sum.flags = is_lost ? Vote::kLost : 0U;
    send_to_all(sum);
    for (const auto& step : steps_) {
      if (is_restart()) step->cancel_restart();
    }
  }
  end();
}

void Round::end() {
  if (std::exchange(stage_, Stage::ended) == Stage::ended) return;
  for (const auto& step : steps_) step->leave_round();
}

}  // namespace hkc::jobs::steps
