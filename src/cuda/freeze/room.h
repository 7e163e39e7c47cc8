// Keeping a frozen kernel's place on the GPU.
//
// CTAs that stop give up their places. A kernel of another stream may take them all, and then spin until the
// frozen one has finished, which would never get back in. That goes for a kernel that may wait, and for any
// that we have not analysed. So nothing is stopped while such work could fill the GPU, and after a stop none
// is submitted until the frozen launches are back.
#pragma once

#include "src/cuda/registry/registry.h"

namespace hkc::cuda {

// Whether every launch that a stop would freeze is sure to find room again.
bool stop_leaves_room(const Registry& registry);

// For the worker, once the context runs again: ends its RoomReservation when the time has come.
void update_room_reservation(Context& context);

}  // namespace hkc::cuda
