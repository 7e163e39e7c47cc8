#include "src/cuda/queue/pacing.h"

namespace hkc::cuda {
namespace {

constexpr unsigned kMostVariants = 8;
constexpr unsigned kMostThatMayBeLong = 3;
constexpr unsigned kMostOnTrial = 2;  // Of one kernel, in all streams.

// The variants that the driver has of a stream, and that can still be stopped.
struct VariantsAhead {
  unsigned all = 0;
  unsigned not_short = 0;
  bool any_on_trial = false;
};

VariantsAhead look_ahead(const StreamQueue& queue) {
  VariantsAhead ahead;
  for (auto each = queue.pending().rbegin(); each != queue.pending().rend(); ++each) {
    if (!queue.is_freezable(*each) || ahead.all == kMostVariants) break;
    ++ahead.all;
    ahead.not_short += !each->launch->looks_short();
    ahead.any_on_trial = ahead.any_on_trial || each->launch->is_on_trial();
  }
  return ahead;
}

bool has_enough_variants(const VariantsAhead& ahead, const Launch& launch) {
  return ahead.all == kMostVariants || (!launch.looks_short() && ahead.not_short >= kMostThatMayBeLong);
}

// A trial lasts only as long as a short launch, so this wait need not give way to other work.
bool awaits_trial(const VariantsAhead& ahead, const Launch& launch) {
  if (launch.looks_short()) return ahead.any_on_trial;
  const LaunchHistory& history = launch.kernel().history();
  return history.timed_launches() >= kMostOnTrial && history.is_on_trial();
}

// See freeze/room.h. Behind a long launch, nobody could tell whether a kernel that spins has started.
bool may_take_frozen_room(const StreamQueue& queue, const Kernel& kernel) {
  return (queue.group().room().is_active() && kernel.may_wait()) || (queue.has_long() && kernel.may_spin());
}

}  // namespace

std::optional<LaunchForm> form_for(const StreamQueue& queue, const Launch& launch, Ticket ticket) {
  if (!queue.is_ready(ticket, kind_of(launch))) return std::nullopt;
  const WorkOrder& order = queue.group().order();
  if (!order.is_forced(ticket) && may_take_frozen_room(queue, launch.kernel())) return std::nullopt;
  const VariantsAhead ahead = look_ahead(queue);
  if (launch.looks_short() && ahead.not_short == 0 && !queue.has_long()) {
    if (order.is_paced(ticket) && queue.queued_time() >= kMostQueuedTime) return std::nullopt;
    return LaunchForm::original;
  }
  if (!order.is_forced(ticket) && awaits_trial(ahead, launch)) return std::nullopt;
  if (order.is_paced(ticket) && has_enough_variants(ahead, launch)) return std::nullopt;
  return LaunchForm::variant;
}

}  // namespace hkc::cuda
