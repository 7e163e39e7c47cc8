// What becomes of memory that a program maps itself, and how long the driver takes over plain memory.
#include <algorithm>

#include "kit/questions/gpu.h"
#include "kit/questions/mappings.h"
#include "kit/questions/questions.h"

namespace hkc::questions {
namespace {

constexpr uint32_t kFilling = 0x600d5eed;

CUmemAllocationProp plain_properties() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  return properties;
}

// One granule of reserved addresses.
struct Reservation {
  Reservation() {
    const CUmemAllocationProp properties = plain_properties();
    HKC_MUST(cuMemGetAllocationGranularity, &bytes, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    HKC_MUST(cuMemAddressReserve, &address, bytes, 0, 0, 0);
  }

  CUmemGenericAllocationHandle map_and_fill(const CUmemAllocationProp& properties) const {
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    HKC_MUST(cuMemCreate, &handle, bytes, &properties, 0);
    HKC_MUST(cuMemMap, address, bytes, 0, handle, 0);
    HKC_MUST(cuMemSetAccess, address, bytes, &access, 1);
    HKC_MUST(cuMemsetD32_v2, address, kFilling, bytes / sizeof kFilling);
    HKC_MUST(cuStreamSynchronize, nullptr);
    return handle;
  }

  bool is_filled() const { return device_holds(address, bytes, kFilling); }

  size_t bytes = 0;
  CUdeviceptr address = 0;
};

}  // namespace

// As JAX asks for it: with every kind of handle that the GPU offers, and fit for RDMA. None is exported.
void ask_about_exportable_memory() {
  const Reservation reservation;
  CUmemAllocationProp properties = plain_properties();
  int rdma = 0;
  HKC_CU(cuDeviceGetAttribute)(&rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0);
  properties.allocFlags.gpuDirectRDMACapable = rdma != 0 ? 1 : 0;
  const auto map_with = [&](unsigned types) {
    properties.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(types);
    return attempt([&] { reservation.map_and_fill(properties); });
  };
  const Status fabric = map_with(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | CU_MEM_HANDLE_TYPE_FABRIC);
  if (!fabric) map_with(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR).value();
  say("it has handle types for {}, and is {}fit for RDMA",
      fabric ? "descriptors and the fabric" : "descriptors only", rdma != 0 ? "" : "not ");
  const Result<bool> kept = attempt([&] {
    suspend();
    resume();
    return reservation.is_filled();
  });
  say_line(!kept   ? "no: " + kept.error().what
           : *kept ? "yes"
                   : "NO: the calls succeed, and the data is lost");
}

// As the direct data path does it.
void ask_about_reservations() {
  const Reservation reservation;
  const CUmemGenericAllocationHandle handle = reservation.map_and_fill(plain_properties());
  HKC_MUST(cuMemUnmap, reservation.address, reservation.bytes);
  HKC_MUST(cuMemRelease, handle);
  suspend();
  say("after Checkpoint the host has {} at the reserved addresses",
      describe_range(read_mappings(), reservation.address, reservation.address + reservation.bytes));
  resume();
  const Result<bool> usable = attempt([&] {
    reservation.map_and_fill(plain_properties());
    return reservation.is_filled();
  });
  say_line(!usable   ? "no: " + usable.error().what
           : *usable ? "yes: memory can be mapped there again"
                     : "NO: memory that is mapped there again loses its data");
}

void time_baselines(size_t bytes) {
  CUdeviceptr memory = 0;
  void* pinned = nullptr;
  HKC_MUST(cuMemAlloc_v2, &memory, bytes);
  HKC_MUST(cuMemsetD32_v2, memory, kFilling, bytes / sizeof kFilling);
  HKC_MUST(cuMemHostAlloc, &pinned, bytes, 0);
  const auto copy_out_and_back = [&] {
    HKC_MUST(cuMemcpyDtoH_v2, pinned, memory, bytes);
    HKC_MUST(cuMemcpyHtoD_v2, memory, pinned, bytes);
    HKC_MUST(cuStreamSynchronize, nullptr);
  };
  const double copy = std::min(milliseconds_of(copy_out_and_back), milliseconds_of(copy_out_and_back));
  HKC_MUST(cuMemFreeHost, pinned);
  const double out = milliseconds_of(suspend);
  const double back = milliseconds_of(resume);
  const size_t checked = std::min<size_t>(bytes, 1 << 20);
  if (!device_holds(memory + bytes - checked, checked, kFilling)) fail(error("the driver lost the data"));
  say(R"({{"pinned_copy_ms": {}, "suspend_ms": {}, "resume_ms": {}}})", copy, out, back);
}

}  // namespace hkc::questions
