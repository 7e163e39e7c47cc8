// The checkpoint thread's way through one checkpoint: waiting until the program allows it, and trying again
// while an obstacle may pass.
#include <chrono>

#include "src/base/log.h"
#include "src/checkpoint/device/suspension.h"
#include "src/checkpoint/service.h"
#include "src/checkpoint/status.h"
#include "src/host/stopped/common/family.h"

namespace hkc::checkpoint {
namespace {

using control::Answer;
using namespace std::chrono_literals;

constexpr auto kLookUpFromWaiting = 50ms;
// The outcome of a checkpoint that an exception has ended before it had one.
constexpr const char* kThreadFailed = "the checkpoint thread has failed";

// Calls a function on every way out of a scope.
template <class Function>
class AtScopeExit {
 public:
  explicit AtScopeExit(Function function) : function_(std::move(function)) {}
  AtScopeExit(const AtScopeExit&) = delete;
  AtScopeExit& operator=(const AtScopeExit&) = delete;
  ~AtScopeExit() { function_(); }

 private:
  Function function_;
};

Error held_off() {
  return error("the program holds checkpoints off with hkc_hold()").advise("raise HKC_TIMEOUT, or ask again");
}

Error program_is_exiting() { return error("the program is exiting").advise("there is nothing left to save"); }

}  // namespace

void Service::checkpoint(Request request, bool by_api) {
  last_image_.clear();
  group::Group& group = rank_.round() != nullptr ? static_cast<group::Group&>(*rank_.round()) : alone_;
  if (!by_api && api_.uses_snapshots() && &group == &alone_) {
    if (device_.is_suspended())
      return refused(error("the program saves snapshots, for which it must run").advise("resume it first"));
    if (await_snapshot(request)) return;
  }

  run_.keep_all_images(suspender_.is_in_doubt());
  if (suspender_.is_in_doubt())
    log_warning("a resume has failed, so the next image may not restart; if so, restart the one before it");
  outcome_ = Error{kThreadFailed};
  const AtScopeExit let_the_program_go([&] {
    busy_ = false;
    api_.end_capture();
    api_.settle(outcome_);
    if (!served_.empty()) tell_clients(Answer::refused, kThreadFailed);
  });
  Patience patience;
  if (&group != &alone_ && !steps_.is_task()) await_no_blockers(request, patience);
  while (!try_checkpoint(request, group, patience)) {
  }
}

// A refusal would end the round for all ranks, so each waits for its own obstacles before it votes.
void Service::await_no_blockers(Request& request, Patience& patience) {
  request.is_unblocked = request.is_patient = false;
  for (std::vector<Error> found; !(found = sequence_.blockers()).empty();) {
    if (found[0].os_error != 0 || !patience.may_pass(request, found[0], host::has_family()) ||
        !pause_before_retry(request, patience))
      return;
  }
  request.is_unblocked = true;
  request.is_patient = host::has_family() && patience.next_try(request).has_value();
}

// For an obstacle that shows only while a rank's processes are stopped, such as a descriptor on its way from
// one to another. That rank's patience alone counts, or some ranks would give up while others went on.
bool Service::open_round_again(Request& request, Patience& patience, const Error& obstacle) {
  log_debug("an obstacle that may pass: {}", obstacle.what);
  pause_before_retry(request, patience);
  std::optional<Request> again = request;
  if (!rank_.meet(run_, again, rank_.echoes_until() != Clock::time_point{}) || rank_.round() == nullptr)
    return false;
  again->prefers_delta = request.prefers_delta && !again->exit;
  request = *again;
  await_no_blockers(request, patience);
  return true;
}

// Returns false if it is to be tried again.
bool Service::try_checkpoint(Request& request, group::Group& own, Patience& patience) {
  const AtScopeExit hang_up([&] { steps_.close(); });
  // The script tries again for all its tasks.
  const auto waits_for = [&](const Error& obstacle, bool has_others) {
    steps_.close();
    if (&own != &alone_ || steps_.is_task() || !patience.may_pass(request, obstacle, has_others))
      return false;
    log_debug("an obstacle that may pass: {}", obstacle.what);
    return pause_before_retry(request, patience);
  };
  const Result<group::Group*> opened = steps_.open(run_, request, own, *this);
  if (!opened) {
    if (steps_.obstacle_may_pass() && waits_for(opened.error(), true)) return false;
    return refused(refuse(own, opened.error())), true;
  }
  group::Group& group = **opened;

  Status allowed = attempt([&] { await_release(request).value(); });
  busy_ = true;
  if (exiting_) allowed = program_is_exiting();
  if (!allowed) return refused(refuse(group, steps_.explain(allowed.error()))), true;

  Draft draft{request, group};
  const Outcome outcome = sequence_.run(draft);
  draft.writer.reset();
  if (draft.base_is_damaged) run_.forget_base();
  // Nothing may keep the process from ending, or its threads would wait for the device for ever.
  const AtScopeExit end_if_lost([&] {
    if (outcome.loss) end_without_device(draft, *outcome.loss, !outcome.refusal && !draft.restart);
  });
  if (outcome.refusal && outcome.refusal->is_tried_again && !outcome.loss &&
      open_round_again(request, patience, outcome.refusal->agreed))
    return false;
  if (draft.restart && !outcome.loss) log_debug("restarted: the program runs again");
  if (!outcome.refusal) return true;
  // Nobody will be there to ask again.
  if (!outcome.loss && &own == &alone_ && !steps_.is_task() && request.urgent && draft.base_is_damaged)
    return false;
  Refusal refusal = *outcome.refusal;
  const bool has_steps = &group != &own;
  if (has_steps) refusal.agreed = steps_.explain(refusal.own);
  if (!outcome.loss && (draft.met_obstacle || steps_.obstacle_may_pass()) &&
      waits_for(refusal.own, has_steps || host::has_family()))
    return false;
  refused(refusal);
  return true;
}

bool Service::pause_before_retry(Request& request, Patience& patience) {
  busy_ = false;
  api_.end_capture();
  const std::optional<Clock::time_point> until = patience.next_try(request);
  if (!until) return false;
  while (Clock::now() < *until) {
    sleep(-1, std::min(*until, Clock::now() + kLookUpFromWaiting));
    if (!gather_while_waiting(request)) return false;
  }
  request.time = Clock::now();  // The program has run until now, so this was no stall.
  return true;
}

void Service::run_as_member(Sequence& sequence) {
  const AtScopeExit let_the_program_go([&] {
    busy_ = false;
    api_.end_capture();
  });
  Request request;
  // What clients ask meanwhile is for the root, and must not join in.
  const Clock::time_point deadline = Clock::now() + settings().timeout;
  while (!api_.begin_capture(kLookUpFromWaiting)) {
    if (exiting_ || stopping_ || Clock::now() > deadline) return membership_.refuse(held_off());
  }
  busy_ = true;
  if (exiting_) return membership_.refuse(program_is_exiting().advise("try again"));
  Draft draft{request, alone_};
  const Outcome outcome = sequence.run(draft);
  if (outcome.loss) end_without_device(draft, *outcome.loss, false);
  if (outcome.refusal) membership_.refuse(outcome.refusal->own);
}

Status Service::at_safe_moment(const std::function<Status()>& step) {
  const AtScopeExit let_the_program_go([&] { api_.end_capture(); });
  const Clock::time_point deadline = Clock::now() + settings().timeout;
  while (!api_.begin_capture(kLookUpFromWaiting)) {
    if (exiting_ || stopping_ || triggers_.exit_is_pending() || Clock::now() > deadline) return held_off();
  }
  return exiting_ ? program_is_exiting() : step();
}

// Requests that come while the program is waited for join in. Returns whether to go on waiting.
bool Service::gather_while_waiting(Request& request) {
  static_cast<void>(attempt([&] { answer_clients(false); }));
  // The ranks of a job have agreed on this request already.
  if (rank_.round() != nullptr || steps_.is_in_round()) return !exiting_ && !stopping_;
  std::optional<Request> all = request;
  merge(all, std::exchange(asked_, std::nullopt));
  merge(all, triggers_.take());
  request = *all;
  for (const control::Address& client : std::exchange(waiting_, {})) served_.push_back(client);
  return !exiting_ && !stopping_;
}

Status Service::await_release(Request& request) {
  if (api_.begin_capture(0ms)) return {};
  const Clock::time_point deadline = Clock::now() + settings().timeout;
  while (!api_.begin_capture(kLookUpFromWaiting)) {
    if (gather_while_waiting(request) && Clock::now() < deadline) continue;
    return held_off();
  }
  request.time = Clock::now();  // The program has run until now, so this was no stall.
  return {};
}

// Returns false if the program has meanwhile asked for a checkpoint, which then serves this request too.
bool Service::await_snapshot(Request& request) {
  std::optional<Result<image::Written>> snapshot;
  while (!snapshot) {
    snapshot = api_.await_snapshot(kLookUpFromWaiting);
    if (!gather_while_waiting(request) && !snapshot) snapshot = error("the program took no more snapshots");
    if (snapshot || !api_.take_requests()) continue;
    api_.end_snapshot();
    return false;
  }
  if (*snapshot) {
    const image::Written& written = **snapshot;
    job_.measured(written.timing);
    last_checkpoint_ = describe_checkpoint({.publication = {.image = written.path}},
                                           {written.timing.stall_us, written.totals.stored});
    log_info("snapshot saved: {}", last_checkpoint_);
    tell_clients(Answer::done, written.path);
    if (request.exit) end_process(kExitCheckpointed);
  } else if (exiting_) {
    tell_clients(Answer::refused, snapshot->error().message());
  } else {
    refused(snapshot->error());
  }
  api_.end_snapshot();
  return true;
}

}  // namespace hkc::checkpoint
