// The table of driver entry points. Free of cuda.h, whose macros rename many of them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hkc::driver {

// src/cuda/api/dispatch.cpp says what each kind does.
enum class Kind : uint8_t {
  pass,
  init,
  look_up,
  name_process,
  switch_context,
  destroy_context,
  release_primary,
  sync_context,
  change_peer_access,
  sync_stream,
  query_stream,
  destroy_stream,
  record_event,
  wait_event,
  sync_event,
  query_event,
  destroy_object,
  change_object,
  write_value,
  wait_for_host,
  enqueue,
  enqueue_wait,
  begin_capture,
  end_capture,
  instantiate_graph,
  launch_graph,
  add_node,
  load_module,
  unload_module,
  get_function,
  get_variable,
  set_attribute,
  link,
  launch,
  allocate,
  free,
  get_pool,
  allocate_async,
  free_async,
  share_memory,
  advise_managed,
  describe_memory,
  manage_memory,
  use_pool,
  copy,
  fill,
  finish,
  settle,
  stop_rewriting,
  refuse_ipc,
  refuse,
};

enum class Id : uint16_t {
#define HKC_PASS(name) k_##name,
#define HKC_HOOK(name, ...) k_##name,
#include "src/driver/entry_points.inc"
  count
};

inline constexpr size_t kEntryPoints = static_cast<size_t>(Id::count);

struct EntryPoint {
  const char* name;
  Kind kind;
  bool per_thread;  // The null stream means the calling thread's default stream.
};

inline constexpr EntryPoint kTable[] = {
#define HKC_PASS(name) {#name, Kind::pass, false},
#define HKC_HOOK(name, kind, per_thread, ...) {#name, Kind::kind, per_thread},
#include "src/driver/entry_points.inc"
};

constexpr const EntryPoint& entry_point(Id id) { return kTable[static_cast<size_t>(id)]; }

// The entry point that `id` is the per-thread form of, or `id` itself.
constexpr Id plain_form(Id id) {
  return entry_point(id).per_thread ? static_cast<Id>(static_cast<uint16_t>(id) - 1) : id;
}

}  // namespace hkc::driver

// The table must be read before cuda.h's renaming macros exist.
#ifdef __cuda_cuda_h__
#error "include src/driver/driver.h in place of cuda.h"
#endif
