// Contexts, and each thread's stack of them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "softgpu/driver/core/device.h"
#include "softgpu/driver/core/object.h"
#include "softgpu/engine/host.h"

namespace softgpu::driver {

struct Slab;
struct Stream;

// A primary context keeps its handle when it is reset, but comes back with a new id. context_life.h makes
// contexts, and gives them the side that kernels see.
struct Context : Object, Host, std::enable_shared_from_this<Context> {
  Device* device = nullptr;
  bool active = false;
  uint64_t id = 0;
  unsigned flags = 0;
  CUresult fault = CUDA_SUCCESS;  // Sticky.
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  CUsharedconfig shared_config = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
  std::map<CUlimit, size_t> limits;
  std::set<uint64_t> peers;  // The ids of the contexts whose memory this one may touch.
  std::shared_ptr<Stream> legacy_stream;
  std::shared_ptr<Slab> slab;  // Where the next small allocation goes.
  uint64_t heap_bytes = 0;     // Taken by malloc in kernels.
  std::string printed;         // By kernels, since the host last waited for them.

  // If set, gives the managed variables of the module that is being loaded.
  std::function<uint64_t(uint64_t size)> place_managed;

  // Refuses if the context is destroyed or has faulted.
  void check() const;
  void flush_printed();
};

struct TextureObject : Object {
  Texture texture;
  CUDA_RESOURCE_DESC resource = {};
  CUDA_TEXTURE_DESC description = {};
};

struct ThreadState {
  uint64_t id = 0;
  std::vector<std::shared_ptr<Context>> contexts;
  std::map<uint64_t, std::shared_ptr<Stream>> streams;  // The per-thread stream of each context id.
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

ThreadState& this_thread();

std::set<Context*>& active_contexts();

// Null if there is none. It may be destroyed, or have faulted.
std::shared_ptr<Context> top_context();
// These refuse unless the context is fit for use.
std::shared_ptr<Context> current_context();
std::shared_ptr<Context> context_at(CUcontext handle);
// Null means the current one.
std::shared_ptr<Context> context_or_current(CUcontext handle);

// Ids of contexts, streams, buffers and the like: never 0, and never used twice.
uint64_t new_id();

}  // namespace softgpu::driver
