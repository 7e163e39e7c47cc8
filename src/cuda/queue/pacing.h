// Whether a launch goes to the driver as the original, as a variant, or not yet.
//
// A variant checks for a stop before it does any work. To spare short launches that cost, they run as the
// original. A checkpoint has to wait for all of those, and so the driver gets only half a second's worth at a
// time. Behind a launch that may be long a variant is needed, which can skip itself. The driver gets only a
// few of those at a time, since their kernels may prove short meanwhile. This pacing gives way as soon as it
// holds up any other work (WorkOrder::stop_pacing_through).
#pragma once

#include "src/cuda/queue/stream_queue.h"

namespace hkc::cuda {

inline constexpr Clock::duration kMostQueuedTime = std::chrono::milliseconds(500);

// The form in which `launch` may be submitted now with this ticket. Empty if it has to wait.
std::optional<LaunchForm> form_for(const StreamQueue& queue, const Launch& launch, Ticket ticket);

}  // namespace hkc::cuda
