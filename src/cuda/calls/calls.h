// What each kind of driver call does; dispatch.cpp pairs them with the kinds. Unless it says otherwise, each
// is entered with the gate open.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda::calls {

using driver::Call;

inline CUresult forward(Section& section, const Call& call) {
  return section.in_driver([&] { return driver::forward(call); });
}

// contexts.cpp
CUresult init(Section& section, Call& call);
CUresult destroy_context(Section& section, Call& call);
CUresult release_primary(Section& section, Call& call);
CUresult sync_context(Section& section, Call& call);
CUresult finish_first(Section& section, Call& call);
CUresult settle_first(Section& section, Call& call);
// From here on every kernel runs as the original.
void stop_rewriting(Section& section);
// The same, and no checkpoint is taken any more.
void refuse(Section& section, const std::string& what, const Error& why);
// The answer to a wait in `context`, given the driver's.
CUresult answer(Context& context, CUresult result);

// streams.cpp
CUresult sync_stream(Section& section, Call& call);
CUresult query_stream(Section& section, Call& call);
CUresult destroy_stream(Section& section, Call& call);
CUresult enqueue(Section& section, Call& call, bool may_wait);
CUresult enqueue_by_value(Section& section, Call& call, bool may_wait);

// events.cpp
CUresult record_event(Section& section, Call& call);
CUresult wait_event(Section& section, Call& call);
CUresult sync_event(Section& section, Call& call);
CUresult query_events(Section& section, Call& call);
CUresult destroy_object(Section& section, Call& call);

// graphs.cpp
CUresult begin_capture(Section& section, Call& call);
CUresult end_capture(Section& section, Call& call);
CUresult launch_graph(Section& section, Call& call);
CUresult add_node(Section& section, Call& call);
CUresult change_object(Section& section, Call& call);
// Leaves nothing held or freezable in `context`, whose streams we must not touch during a capture.
void enter_capture(Section& section, Context& context);

// modules.cpp
CUresult load_module(Section& section, Call& call);
CUresult unload_module(Section& section, Call& call);
CUresult get_function(Section& section, Call& call);
CUresult get_variable(Section& section, Call& call);
CUresult set_attribute(Section& section, Call& call);
CUresult link(Section& section, Call& call);

// launch.cpp
CUresult launch(Section& section, Call& call);

// memory.cpp
CUresult forward_to_backend(Section& section, const Call& call, const Context* context = nullptr);
CUresult change_peer_access(Section& section, Call& call);
CUresult allocate(Section& section, Call& call);
CUresult free(Section& section, Call& call);
CUresult get_pool(Section& section, Call& call);
CUresult allocate_async(Section& section, Call& call);
CUresult free_async(Section& section, Call& call);
CUresult share_memory(Section& section, Call& call);
CUresult advise_managed(Section& section, Call& call);

// copies.cpp
CUresult copy(Section& section, Call& call);
CUresult fill(Section& section, Call& call);

}  // namespace hkc::cuda::calls
