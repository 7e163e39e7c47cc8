// IPC handles. They can be made, which blocks a checkpoint, but not opened.
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/event.h"

namespace softgpu::driver {
namespace {

[[noreturn]] void refuse_to_open() { refuse(CUDA_ERROR_NOT_SUPPORTED, "IPC handles can't be opened"); }

}  // namespace

SOFTGPU_CALL(cuIpcGetMemHandle, 4010, CUipcMemHandle* handle, CUdeviceptr address) {
  current_context();
  Allocation& allocation = allocation_holding(address);
  require(allocation.kind == MemoryKind::kDevice);
  given(handle) = {};
  allocation.exported = export_token();
}

SOFTGPU_CALL(cuIpcGetEventHandle, 4010, CUipcEventHandle* handle, CUevent event_handle) {
  const auto event = lookup<Event>(event_handle);
  require((event->flags & CU_EVENT_INTERPROCESS) != 0, CUDA_ERROR_INVALID_HANDLE);
  given(handle) = {};
  event->exported = export_token();
}

SOFTGPU_CALL(cuIpcOpenMemHandle_v2, 11000, CUdeviceptr*, CUipcMemHandle, unsigned) { refuse_to_open(); }
SOFTGPU_CALL(cuIpcOpenEventHandle, 4010, CUevent*, CUipcEventHandle) { refuse_to_open(); }
SOFTGPU_CALL(cuIpcCloseMemHandle, 4010, CUdeviceptr) { refuse(CUDA_ERROR_INVALID_VALUE); }

}  // namespace softgpu::driver
