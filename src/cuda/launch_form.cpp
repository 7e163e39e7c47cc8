#include "src/cuda/launch_form.h"

#include <algorithm>

namespace hkc::cuda {
namespace {

constexpr unsigned kMostVariants = 8;
constexpr unsigned kMostThatMayBeLong = 3;
constexpr unsigned kMostOnTrial = 2;  // Of one kernel, in all streams.

// The variants that the driver has of a stream, and that can still be stopped.
struct Ahead {
  unsigned variants = 0;
  unsigned not_short = 0;
  bool any_on_trial = false;
};

Ahead look_ahead(const Stream& stream) {
  Ahead ahead;
  for (size_t i = stream.pending.size(); i-- > 0;) {
    const Launch* each = stream.pending[i].get();
    if (each->seq < stream.fence || ahead.variants == kMostVariants) break;
    ++ahead.variants;
    ahead.not_short += !each->looks_short;
    ahead.any_on_trial = ahead.any_on_trial || (each->is_timed && each->kernel->is_on_trial());
  }
  return ahead;
}

bool has_enough_variants(const Ahead& ahead, const Launch& launch) {
  return ahead.variants == kMostVariants || (!launch.looks_short && ahead.not_short >= kMostThatMayBeLong);
}

// This lasts only as long as a short launch, so it need not give way.
bool awaits_trial(const Ahead& ahead, const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  return launch.looks_short ? ahead.any_on_trial
                            : kernel.timed_launches >= kMostOnTrial && kernel.is_on_trial();
}

Work work_of(const Launch& launch) {
  if (launch.progress && launch.progress->seats > 0) return Work::seated_launch;
  return launch.may_be_long ? Work::long_launch : Work::short_launch;
}

}  // namespace

void judge_length(Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  // What a freeze has caught is worth protecting, whatever it was judged to be.
  launch.looks_short = !launch.replayed && !kernel.length.may_be_long(launch.inputs());
  launch.may_be_long = !launch.looks_short && kernel.variants->resume != nullptr;
}

Form form_for(const Stream& stream, const Launch& launch, uint64_t ticket) {
  if (!is_ready(stream, ticket, work_of(launch))) return Form::not_yet;
  const bool protect = ticket > ledger().forced_through;
  const bool pace = protect && ticket > ledger().unpaced_through;
  if (protect && stream.context->kept_room && launch.kernel->may_wait()) return Form::not_yet;
  // Nobody could tell whether it had started, and so whether it keeps other streams from being stopped.
  if (protect && stream.has_long() && launch.kernel->may_spin()) return Form::not_yet;
  const Ahead ahead = look_ahead(stream);
  if (launch.looks_short && ahead.not_short == 0 && !stream.has_long())
    return pace && stream.queued >= kMostQueued ? Form::not_yet : Form::original;
  if (protect && awaits_trial(ahead, launch)) return Form::not_yet;
  return pace && has_enough_variants(ahead, launch) ? Form::not_yet : Form::variant;
}

}  // namespace hkc::cuda
