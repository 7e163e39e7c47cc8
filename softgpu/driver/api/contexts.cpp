// Contexts, primary and otherwise.
#include "softgpu/driver/context_life.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/capture.h"

namespace softgpu::driver {
namespace {

// For calls that work after a fault too.
std::shared_ptr<Context> existing_context(CUcontext handle = nullptr) {
  auto context = handle != nullptr ? lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT) : top_context();
  require(context, CUDA_ERROR_INVALID_CONTEXT);
  require(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

void check_flags(unsigned flags) { require((flags & ~CU_CTX_FLAGS_MASK) == 0); }

void end_context(Context& context) {
  if (!context.active) return;
  abandon_captures(context);
  tear_down(context);
}

size_t& limit_in(Context& context, CUlimit limit) {
  require(context.limits.contains(limit), CUDA_ERROR_UNSUPPORTED_LIMIT);
  return context.limits[limit];
}

}  // namespace

SOFTGPU_CALL(cuDevicePrimaryCtxRetain, 7000, CUcontext* context, CUdevice ordinal) {
  Device& device = device_at(ordinal);
  given(context) = handle_of(device.primary);
  if (!device.primary->active) activate(*device.primary);
  ++device.primary_users;
}

SOFTGPU_CALL(cuDevicePrimaryCtxRelease_v2, 11000, CUdevice ordinal) {
  Device& device = device_at(ordinal);
  require(device.primary_users > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--device.primary_users == 0) end_context(*device.primary);
}

SOFTGPU_CALL(cuDevicePrimaryCtxReset_v2, 11000, CUdevice device) { end_context(*device_at(device).primary); }

SOFTGPU_CALL(cuDevicePrimaryCtxSetFlags_v2, 11000, CUdevice device, unsigned flags) {
  check_flags(flags);
  device_at(device).primary->flags = flags;
}

SOFTGPU_CALL(cuDevicePrimaryCtxGetState, 7000, CUdevice device, unsigned* flags, int* active) {
  given(flags) = device_at(device).primary->flags;
  given(active) = device_at(device).primary->active;
}

SOFTGPU_CALL(cuCtxCreate_v2, 3020, CUcontext* handle, unsigned flags, CUdevice ordinal) {
  require(handle);
  check_flags(flags);
  Device& device = device_at(ordinal);
  const auto context = publish_context();
  context->device = &device;
  context->flags = flags;
  activate(*context);
  this_thread().contexts.push_back(context);
  *handle = handle_of(context);
}

SOFTGPU_CALL(cuCtxCreate_v3, 11040, CUcontext* handle, CUexecAffinityParam*, int affinities, unsigned flags,
             CUdevice device) {
  require(affinities == 0, CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY);
  body_cuCtxCreate_v2(handle, flags, device);
}

SOFTGPU_CALL(cuCtxCreate_v4, 12050, CUcontext* handle, CUctxCreateParams* parameters, unsigned flags,
             CUdevice device) {
  require(parameters == nullptr || parameters->cigParams == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  body_cuCtxCreate_v3(handle, nullptr, parameters != nullptr ? parameters->numExecAffinityParams : 0, flags,
                      device);
}

SOFTGPU_CALL(cuCtxDestroy_v2, 4000, CUcontext handle) {
  const auto context = lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(context != context->device->primary, CUDA_ERROR_INVALID_CONTEXT);
  end_context(*context);
  withdraw(*context);
  if (top_context() == context) this_thread().contexts.pop_back();
}

SOFTGPU_CALL(cuCtxDetach, 2000, CUcontext handle) { body_cuCtxDestroy_v2(handle); }

SOFTGPU_CALL(cuCtxPushCurrent_v2, 4000, CUcontext handle) {
  this_thread().contexts.push_back(lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT));
}

SOFTGPU_CALL(cuCtxPopCurrent_v2, 4000, CUcontext* handle) {
  require(top_context(), CUDA_ERROR_INVALID_CONTEXT);
  offer(handle, handle_of(top_context()));
  this_thread().contexts.pop_back();
}

SOFTGPU_CALL(cuCtxSetCurrent, 4000, CUcontext handle) {
  const auto context = handle != nullptr ? lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT) : nullptr;
  if (top_context()) this_thread().contexts.pop_back();
  if (context) this_thread().contexts.push_back(context);
}

SOFTGPU_CALL(cuCtxGetCurrent, 4000, CUcontext* handle) { given(handle) = handle_of(top_context()); }

SOFTGPU_CALL(cuCtxGetDevice_v2, 13000, CUdevice* device, CUcontext handle) {
  given(device) = existing_context(handle)->device->ordinal;
}

SOFTGPU_CALL(cuCtxGetDevice, 2000, CUdevice* device) { body_cuCtxGetDevice_v2(device, nullptr); }

SOFTGPU_CALL(cuCtxGetId, 12000, CUcontext handle, unsigned long long* id) {
  given(id) = existing_context(handle)->id;
}

SOFTGPU_CALL(cuCtxGetApiVersion, 3020, CUcontext handle, unsigned* version) {
  existing_context(handle);
  given(version) = 3020;
}

SOFTGPU_CALL(cuCtxGetFlags, 7000, unsigned* flags) {
  given(flags) = existing_context()->flags | CU_CTX_MAP_HOST;
}

SOFTGPU_CALL(cuCtxSetFlags, 12010, unsigned flags) {
  check_flags(flags);
  current_context()->flags = flags;
}

SOFTGPU_CALL(cuCtxSynchronize_v2, 13000, CUcontext handle) {
  const auto context = existing_context(handle);
  check_nothing_captured(*context);
  synchronize(*context);
}

SOFTGPU_CALL(cuCtxSynchronize, 2000) { body_cuCtxSynchronize_v2(nullptr); }

SOFTGPU_CALL(cuCtxGetLimit, 3010, size_t* value, CUlimit limit) {
  given(value) = limit_in(*current_context(), limit);
}

SOFTGPU_CALL(cuCtxSetLimit, 3010, CUlimit limit, size_t value) {
  const auto context = current_context();
  synchronize(*context);
  require(limit != CU_LIMIT_MALLOC_HEAP_SIZE || context->heap_bytes == 0);
  limit_in(*context, limit) = value;
}

SOFTGPU_CALL(cuCtxGetCacheConfig, 3020, CUfunc_cache* config) {
  given(config) = current_context()->cache_config;
}
SOFTGPU_CALL(cuCtxSetCacheConfig, 3020, CUfunc_cache config) { current_context()->cache_config = config; }

SOFTGPU_CALL(cuCtxGetSharedMemConfig, 4020, CUsharedconfig* config) {
  given(config) = current_context()->shared_config;
}

SOFTGPU_CALL(cuCtxSetSharedMemConfig, 4020, CUsharedconfig config) {
  current_context()->shared_config = config;
}

SOFTGPU_CALL(cuCtxGetStreamPriorityRange, 5050, int* least, int* greatest) {
  current_context();
  offer(least, 0);
  offer(greatest, kGreatestPriority);
}

SOFTGPU_CALL(cuCtxEnablePeerAccess, 4000, CUcontext handle, unsigned flags) {
  const auto context = current_context();
  const auto peer = context_at(handle);
  require(flags == 0);
  require(peer->device != context->device, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  require(context->peers.insert(peer->id).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

SOFTGPU_CALL(cuCtxDisablePeerAccess, 4000, CUcontext handle) {
  require(current_context()->peers.erase(context_at(handle)->id) != 0, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  address_space_changed();
}

// There is no profiler to start or stop.
SOFTGPU_CALL(cuProfilerStart, 4000) { current_context(); }
SOFTGPU_CALL(cuProfilerStop, 4000) { current_context(); }

}  // namespace softgpu::driver
