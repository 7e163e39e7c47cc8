// What hkc does for each kind of driver call; dispatch.cpp pairs these with the kinds. Each is entered with
// the gate open, makes the app's call or holds it, and returns what the app is to be told.
#pragma once

#include "src/cuda/registry/device_lock.h"

namespace hkc::cuda::api {

using driver::Call;
using driver::Id;

// process.cpp
CUresult init(DeviceLock& lock, Call& call);
// From here on every kernel runs as the original.
void stop_using_variants(DeviceLock& lock);

// contexts.cpp
CUresult destroy_context(DeviceLock& lock, Call& call);
CUresult release_primary(DeviceLock& lock, Call& call);
CUresult sync_context(DeviceLock& lock, Call& call);
CUresult drain_first(DeviceLock& lock, Call& call);
CUresult settle_first(DeviceLock& lock, Call& call);

// streams.cpp
CUresult sync_stream(DeviceLock& lock, Call& call);
CUresult query_stream(DeviceLock& lock, Call& call);
CUresult destroy_stream(DeviceLock& lock, Call& call);
// For work that can't be held, and for work that can, since its arguments are plain values.
CUresult enqueue(DeviceLock& lock, Call& call, bool may_wait);
CUresult enqueue_by_value(DeviceLock& lock, Call& call, bool may_wait);

// events.cpp
CUresult record_event(DeviceLock& lock, Call& call);
CUresult wait_event(DeviceLock& lock, Call& call);
CUresult sync_event(DeviceLock& lock, Call& call);
CUresult query_events(DeviceLock& lock, Call& call);
CUresult destroy_object(DeviceLock& lock, Call& call);

// graphs.cpp
CUresult begin_capture(DeviceLock& lock, Call& call);
CUresult end_capture(DeviceLock& lock, Call& call);
CUresult launch_graph(DeviceLock& lock, Call& call);
CUresult add_node(DeviceLock& lock, Call& call);
CUresult change_object(DeviceLock& lock, Call& call);
// Leaves nothing held or freezable in `context`, whose streams we must not touch during a capture.
void enter_capture(DeviceLock& lock, Context& context);

// loading.cpp
CUresult load_module(DeviceLock& lock, Call& call);
CUresult unload_module(DeviceLock& lock, Call& call);
CUresult link(DeviceLock& lock, Call& call);

// symbols.cpp
CUresult get_function(DeviceLock& lock, Call& call);
CUresult get_variable(DeviceLock& lock, Call& call);
CUresult set_attribute(DeviceLock& lock, Call& call);

// launch.cpp
CUresult launch(DeviceLock& lock, Call& call);

// memory.cpp
CUresult allocate(DeviceLock& lock, Call& call);
CUresult free(DeviceLock& lock, Call& call);
CUresult get_pool(DeviceLock& lock, Call& call);
CUresult allocate_async(DeviceLock& lock, Call& call);
CUresult free_async(DeviceLock& lock, Call& call);
CUresult share_memory(DeviceLock& lock, Call& call);
CUresult advise_managed(DeviceLock& lock, Call& call);
CUresult change_peer_access(DeviceLock& lock, Call& call);
CUresult forward_to_backend(DeviceLock& lock, const Call& call, const Context* context = nullptr);
// The same, and again if hkc's pools can make room.
CUresult forward_allocation(DeviceLock& lock, const Call& call, const Context* context = nullptr);

// pools.cpp. The streams must be pinned.
// Nothing if the driver has to serve the call.
std::optional<CUdeviceptr> allocate_in_own_pool(DeviceLock& lock, const Call& call, const Stream& stream);
CUresult free_in_own_pool(DeviceLock& lock, const Call& call, Stream& stream);
// For a device that is full. Returns false if they had nothing to give back.
bool empty_own_pools(DeviceLock& lock);
// The driver's pools give their surplus back when the app has waited, so these do too. Returns `waited`.
CUresult trim_own_pools_after(DeviceLock& lock, CUresult waited);
CUresult use_pool(DeviceLock& lock, Call& call);

// copies.cpp
CUresult copy(DeviceLock& lock, Call& call);
CUresult fill(DeviceLock& lock, Call& call);
// Whether the caller of this copy waits for its stream.
bool copy_blocks(const DeviceLock& lock, const Call& call, const Context& context);

}  // namespace hkc::cuda::api
