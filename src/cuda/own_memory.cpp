#include "src/cuda/own_memory.h"

#include <cstring>

#include "src/audit/journal.h"

namespace hkc::cuda {

Pinned allocate_pinned(uint64_t bytes) {
  void* host = nullptr;
  driver::check(HKC_CU(cuMemHostAlloc)(&host, bytes, CU_MEMHOSTALLOC_DEVICEMAP),
                fmt::format("can't pin {} to freeze it into", format_bytes(bytes)));
  Pinned pinned{static_cast<std::byte*>(host), 0, bytes};
  driver::check(HKC_CU(cuMemHostGetDevicePointer_v2)(&pinned.device, host, 0), "can't map pinned memory");
  std::memset(host, 0, bytes);
  return pinned;
}

Result<std::shared_ptr<Pinned>> add_buffer(Section& section, Context& context, uint64_t bytes) {
  const Result<Pinned> pinned = attempt_in(section, context, [&] { return allocate_pinned(bytes); });
  if (!pinned) return pinned.error();
  return context.memory.buffers.emplace_back(std::make_shared<Pinned>(*pinned));
}

CUdeviceptr place_on_device(CUstream side, const void* contents, size_t bytes) {
  CUdeviceptr address = 0;
  driver::check(HKC_CU(cuMemAlloc_v2)(&address, bytes), "can't allocate device memory to freeze it with");
  if (audit::active()) audit::note_allocation(address, bytes);
  driver::check(HKC_CU(cuMemcpyHtoDAsync_v2)(address, contents, bytes, side), "can't write to the device");
  driver::check(HKC_CU(cuStreamSynchronize)(side), "can't write to the device");
  return address;
}

CUdeviceptr new_counter(CUstream side) {
  const uint64_t zero = 0;
  return place_on_device(side, &zero, sizeof zero);
}

}  // namespace hkc::cuda
