// Whether a launch goes to the driver as the original, as a variant, or not yet.
//
// The only gate that costs nothing is none, so a launch that looks short runs as the original. A checkpoint
// has to wait for all of those, and so the driver gets only half a second's worth at a time. Behind a launch
// that may be long a variant is needed, which can skip itself. The driver gets only a few of those at a time:
// their kernels may prove short meanwhile. This pacing gives way as soon as it holds up any other work.
#pragma once

#include "src/cuda/order.h"

namespace hkc::cuda {

inline constexpr Clock::duration kMostQueued = std::chrono::milliseconds(500);

enum class Form { original, variant, not_yet };

// Judges the launch by what is known of its kernel now.
void judge_length(Launch& launch);

// The form in which the launch may be submitted now, with this ticket.
Form form_for(const Stream& stream, const Launch& launch, uint64_t ticket);

}  // namespace hkc::cuda
