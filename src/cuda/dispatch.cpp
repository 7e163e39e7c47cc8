#include "src/cuda/dispatch.h"

#include <dlfcn.h>

#include <cstring>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/blockers.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/order.h"

namespace hkc::cuda {
namespace {

using driver::Call;
using driver::Kind;

Error unsupported(const char* name) {
  return error("the program has called {}, whose effects hkc can't save", name)
      .advise("it can't be checkpointed");
}

// Programs probe for features with such calls, so one that fails changes nothing.
template <class Then>
CUresult on_success(CUresult result, Then then) {
  if (result == CUDA_SUCCESS) then();
  return result;
}

CUresult handle(Section& section, Call& call) {
  using namespace calls;
  const char* name = call.entry().name;
  switch (call.entry().kind) {
    case Kind::init: return init(section, call);
    case Kind::destroy_context: return destroy_context(section, call);
    case Kind::release_primary: return release_primary(section, call);
    case Kind::sync_context: return sync_context(section, call);
    case Kind::sync_stream: return sync_stream(section, call);
    case Kind::query_stream: return query_stream(section, call);
    case Kind::destroy_stream: return destroy_stream(section, call);
    case Kind::record_event: return record_event(section, call);
    case Kind::wait_event: return wait_event(section, call);
    case Kind::sync_event: return sync_event(section, call);
    case Kind::query_event: return query_events(section, call);
    case Kind::destroy_object: return destroy_object(section, call);
    case Kind::change_object: return change_object(section, call);
    case Kind::write_value: return enqueue_by_value(section, call, false);
    case Kind::wait_for_host: return enqueue_by_value(section, call, true);
    case Kind::enqueue: return enqueue(section, call, false);
    case Kind::enqueue_wait: return enqueue(section, call, true);
    case Kind::begin_capture: return begin_capture(section, call);
    case Kind::end_capture: return end_capture(section, call);
    case Kind::launch_graph: return launch_graph(section, call);
    case Kind::add_node: return add_node(section, call);
    case Kind::load_module: return load_module(section, call);
    case Kind::unload_module: return unload_module(section, call);
    case Kind::get_function: return get_function(section, call);
    case Kind::get_variable: return get_variable(section, call);
    case Kind::set_attribute: return set_attribute(section, call);
    case Kind::link: return calls::link(section, call);
    case Kind::launch: return launch(section, call);
    case Kind::allocate: return allocate(section, call);
    case Kind::free: return calls::free(section, call);
    case Kind::get_pool: return get_pool(section, call);
    case Kind::allocate_async: return allocate_async(section, call);
    case Kind::free_async: return free_async(section, call);
    case Kind::share_memory: return share_memory(section, call);
    case Kind::advise_managed: return advise_managed(section, call);
    case Kind::describe_memory: return forward_to_backend(section, call);
    case Kind::copy: return copy(section, call);
    case Kind::fill: return fill(section, call);
    case Kind::finish: return finish_first(section, call);
    case Kind::settle: return settle_first(section, call);
    case Kind::change_peer_access: return change_peer_access(section, call);
    case Kind::stop_rewriting:
      return on_success(settle_first(section, call), [&] { stop_rewriting(section); });
    case Kind::refuse_ipc:
      return on_success(forward(section, call), [&] { refuse(section, "ipc", ipc_blocker(name)); });
    case Kind::refuse:
      current_context_changed();
      return on_success(settle_first(section, call), [&] { refuse(section, name, unsupported(name)); });
    case Kind::pass:
    case Kind::look_up:
    case Kind::switch_context: break;
  }
  return forward(section, call);
}

bool needs_no_ledger(Kind kind) {
  if (kind == Kind::switch_context) current_context_changed();
  return kind == Kind::switch_context;
}

bool may_use_files(Kind kind) {
  return kind == Kind::init || kind == Kind::load_module || kind == Kind::link;
}

template <class Body>
CUresult in_section(Body body) {
  try {
    Section section(ledger().gate);
    section.pass();
    return body(section);
  } catch (const std::exception& exception) {
    log_error("{}", exception.what());
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

}  // namespace

int dispatch(Call& call) {
  if (needs_no_ledger(call.entry().kind)) return driver::forward(call);
  std::optional<NoCancellation> no_cancellation;
  if (may_use_files(call.entry().kind)) no_cancellation.emplace();
  return in_section([&](Section& section) { return handle(section, call); });
}

int call_unknown(const char* name, const std::function<int()>& call) {
  current_context_changed();
  return in_section([&](Section& section) {
    settle(section, nullptr);
    return on_success(static_cast<CUresult>(section.in_driver(call)), [&] {
      calls::refuse(section, name, unsupported(name).advise("a newer hkc may know it"));
    });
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
  const Section section(ledger().gate);
  if (id == driver::Id::k_cuInit && file.starts_with("libnccl")) note_nccl();
  if (file.starts_with("libcupti")) ledger().uses_cupti = true;
}

}  // namespace hkc::cuda
