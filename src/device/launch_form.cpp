#include "src/device/launch_form.h"

#include <algorithm>

namespace hkc::device {
namespace {

constexpr Clock::duration kMostQueued = std::chrono::milliseconds(500);
constexpr unsigned kMostVariants = 8;
constexpr unsigned kMostThatMayBeLong = 3;

Form wanted_form(const Stream& stream, const Launch& launch, bool may_delay) {
  unsigned variants = 0;
  unsigned not_short = 0;
  for (auto each = stream.pending.rbegin();
       each != stream.pending.rend() && (*each)->seq >= stream.fence && variants < kMostVariants; ++each) {
    ++variants;
    not_short += !(*each)->looks_short;
  }
  if (launch.looks_short && not_short == 0 && !stream.has_long())
    return may_delay && stream.pending.size() >= most_short_launches(stream) ? Form::not_yet : Form::original;
  const bool enough = variants == kMostVariants || (!launch.looks_short && not_short >= kMostThatMayBeLong);
  // Nobody could tell whether it had started, and so whether it keeps other streams from being stopped.
  const bool spins_behind_long = launch.kernel->may_spin() && stream.has_long();
  return may_delay && (enough || spins_behind_long) ? Form::not_yet : Form::variant;
}

Work work_of(const Launch& launch) {
  if (launch.progress && launch.progress->seats > 0) return Work::seated_launch;
  return launch.may_be_long ? Work::long_launch : Work::short_launch;
}

}  // namespace

void judge_length(Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  // What a freeze has caught is worth protecting, whatever it was judged to be.
  launch.looks_short =
      !launch.replayed && !kernel.length.may_be_long(launch.shape.threads(), launch.arguments);
  launch.may_be_long = !launch.looks_short && kernel.variants->resume != nullptr;
}

Form form_for(const Stream& stream, const Launch& launch, uint64_t ticket) {
  const bool may_delay = ticket > ledger().forced_through;
  if (!is_ready(stream, ticket, work_of(launch))) return Form::not_yet;
  if (may_delay && stream.context->kept_room && launch.kernel->may_wait()) return Form::not_yet;
  return wanted_form(stream, launch, may_delay);
}

uint64_t most_short_launches(const Stream& stream) { return kMostQueued / stream.pace; }

}  // namespace hkc::device
