#include "src/cuda/api/dispatch.h"

#include <dlfcn.h>

#include <cstring>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/api/audited.h"
#include "src/cuda/api/handlers.h"
#include "src/cuda/freeze/blockers.h"
#include "src/cuda/submit/waits.h"

namespace hkc::cuda {
namespace {

using driver::Call;
using driver::Kind;

// For a call after which no kernel can be frozen. Programs probe for features with such calls, so one that
// fails changes nothing.
template <class NoteBlocker>
CUresult give_up_if_made(CUresult result, DeviceLock& lock, NoteBlocker note_blocker) {
  if (result != CUDA_SUCCESS) return result;
  note_blocker();
  api::stop_using_variants(lock);
  return result;
}

CUresult handle(DeviceLock& lock, Call& call) {
  using namespace api;
  const char* name = call.entry().name;
  switch (call.entry().kind) {
    case Kind::init: return init(lock, call);
    case Kind::destroy_context: return destroy_context(lock, call);
    case Kind::release_primary: return release_primary(lock, call);
    case Kind::sync_context: return trim_own_pools_after(lock, sync_context(lock, call));
    case Kind::sync_stream: return trim_own_pools_after(lock, sync_stream(lock, call));
    case Kind::query_stream: return query_stream(lock, call);
    case Kind::destroy_stream: return destroy_stream(lock, call);
    case Kind::record_event: return record_event(lock, call);
    case Kind::wait_event: return wait_event(lock, call);
    case Kind::sync_event: return trim_own_pools_after(lock, sync_event(lock, call));
    case Kind::query_event: return query_events(lock, call);
    case Kind::destroy_object: return destroy_object(lock, call);
    case Kind::change_object: return change_object(lock, call);
    case Kind::write_value: return enqueue_by_value(lock, call, false);
    case Kind::wait_for_host: return enqueue_by_value(lock, call, true);
    case Kind::enqueue: return enqueue(lock, call, false);
    case Kind::enqueue_wait: return enqueue(lock, call, true);
    case Kind::begin_capture: return begin_capture(lock, call);
    case Kind::end_capture: return end_capture(lock, call);
    case Kind::launch_graph: return launch_graph(lock, call);
    case Kind::add_node: return add_node(lock, call);
    case Kind::load_module: return load_module(lock, call);
    case Kind::unload_module: return unload_module(lock, call);
    case Kind::get_function: return get_function(lock, call);
    case Kind::get_variable: return get_variable(lock, call);
    case Kind::set_attribute: return set_attribute(lock, call);
    case Kind::link: return api::link(lock, call);
    case Kind::launch: return launch(lock, call);
    case Kind::allocate: return allocate(lock, call);
    case Kind::free: return api::free(lock, call);
    case Kind::get_pool: return get_pool(lock, call);
    case Kind::allocate_async: return allocate_async(lock, call);
    case Kind::free_async: return free_async(lock, call);
    case Kind::share_memory: return share_memory(lock, call);
    case Kind::advise_managed: return advise_managed(lock, call);
    case Kind::describe_memory: return forward_to_backend(lock, call);
    case Kind::manage_memory: return forward_allocation(lock, call);
    case Kind::use_pool: return use_pool(lock, call);
    case Kind::copy: return copy(lock, call);
    case Kind::fill: return fill(lock, call);
    case Kind::finish: return drain_first(lock, call);
    case Kind::settle: return settle_first(lock, call);
    case Kind::change_peer_access: return change_peer_access(lock, call);
    case Kind::stop_rewriting: return give_up_if_made(settle_first(lock, call), lock, [] {});
    case Kind::refuse_ipc:
      return give_up_if_made(forward_to_backend(lock, call), lock, [&] { note_ipc(lock.app(), name); });
    case Kind::refuse:
      Registry::current_context_changed();
      return give_up_if_made(settle_first(lock, call), lock,
                             [&] { note_unsupported_call(lock.app(), name, "it can't be checkpointed"); });
    case Kind::pass:
    case Kind::look_up:
    case Kind::name_process:
    case Kind::instantiate_graph:
    case Kind::switch_context: break;
  }
  return forward(lock, call);
}

bool may_use_files(Kind kind) {
  return kind == Kind::init || kind == Kind::load_module || kind == Kind::link;
}

// No exception may reach the app.
template <class Body>
CUresult behind_gate(Body body) {
  try {
    DeviceLock lock;
    lock.pass_gate();
    return body(lock);
  } catch (const std::exception& exception) {
    log_error("{}", exception.what());
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

}  // namespace

int dispatch(Call& call) {
  if (call.entry().kind == Kind::switch_context) {
    Registry::current_context_changed();
    return driver::forward(call);
  }
  if (call.entry().kind == Kind::instantiate_graph && !audit::active()) return driver::forward(call);
  std::optional<NoCancellation> no_cancellation;
  if (may_use_files(call.entry().kind)) no_cancellation.emplace();
  return behind_gate([&](DeviceLock& lock) {
    return audit::active() ? api::handle_audited(lock, call, handle) : handle(lock, call);
  });
}

int call_unknown(const char* name, const std::function<int()>& call) {
  Registry::current_context_changed();
  return behind_gate([&](DeviceLock& lock) {
    settle(lock, nullptr);
    return give_up_if_made(static_cast<CUresult>(lock.in_driver(call)), lock,
                           [&] { note_unsupported_call(lock.app(), name, "a newer hkc may know it"); });
  });
}

void note_look_up(driver::Id id, const void* caller) {
  // Whoever uses the driver looks up the first. CUPTI looks up the second when it is put to work.
  if (id != driver::Id::k_cuInit && id != driver::Id::k_cuGetExportTable) return;
  Dl_info info{};
  if (dladdr(caller, &info) == 0 || info.dli_fname == nullptr) return;
  const char* slash = strrchr(info.dli_fname, '/');
  const std::string_view file = slash != nullptr ? slash + 1 : info.dli_fname;
  if (id == driver::Id::k_cuInit && settings().log == LogLevel::debug)
    log_debug("{} reaches the driver through hkc", info.dli_fname);
  // This may run inside a driver call, for which a closed gate is waiting.
  const DeviceLock lock;
  if (id == driver::Id::k_cuInit && file.starts_with("libnccl")) note_nccl(lock.app());
  if (file.starts_with("libcupti")) lock.app().uses_cupti = true;
}

}  // namespace hkc::cuda
