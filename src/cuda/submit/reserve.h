// Allocating and freeing a context's FreezeMemory.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda {

// Creates the side stream and the first channels, unless the context has them.
Status prepare_freeze_memory(DeviceLock& lock, Context& context);

// Whether `stream` has all that a variant of this launch needs to be frozen.
bool is_reserved(Stream& stream, const Launch& launch);
// False if that would take more pinned memory than we allow ourselves.
bool can_reserve(Stream& stream, const Launch& launch);
// One step towards it. Another thread may undo or overtake that step, so ask is_reserved() again. Returns
// with the gate open.
Status reserve_more(DeviceLock& lock, Stream& stream, const Launch& launch);

Status ensure_spare_channel(DeviceLock& lock, Context& context);

// With the context at rest: makes sure of an empty pool in each pair, and frees what nobody uses.
void tidy_freeze_memory(DeviceLock& lock, Context& context);

}  // namespace hkc::cuda
