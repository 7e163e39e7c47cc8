// Memory that the program maps itself, and stream-ordered pools.
#include <array>

#include "tests/direct/programs/subject.h"

namespace {

constexpr size_t kStep = 2 << 20;

std::map<CUdeviceptr, size_t> mapped_sizes;

CUmemLocation place_of(CUdevice gpu) {
  CUmemLocation place{};
  place.type = CU_MEM_LOCATION_TYPE_DEVICE;
  place.id = gpu;
  return place;
}

// With the properties that PyTorch and JAX give it.
CUmemGenericAllocationHandle create_step() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = place_of(0);
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle handle = 0;
  CU(cuMemCreate(&handle, kStep, &properties, 0));
  return handle;
}

CUdeviceptr reserve(size_t bytes) {
  CUdeviceptr address = 0;
  CU(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  return address;
}

void allow(CUdeviceptr address, size_t bytes, CUdevice gpu, CUmemAccess_flags flags) {
  const CUmemAccessDesc access{place_of(gpu), flags};
  CU(cuMemSetAccess(address, bytes, &access, 1));
}

unsigned long long access_to(CUdeviceptr address, CUdevice gpu) {
  const CUmemLocation place = place_of(gpu);
  unsigned long long flags = 0;
  CU(cuMemGetAccess(&flags, &place, address));
  return flags;
}

unsigned word_at(CUdeviceptr address) {
  unsigned word = 0;
  CU(cuMemcpyDtoH(&word, address, sizeof word));
  return word;
}

size_t free_device_bytes() {
  size_t free = 0;
  size_t total = 0;
  CU(cuMemGetInfo(&free, &total));
  return free;
}

// Four steps of addresses: a writable view, a read-only view of the same memory, memory that is only
// readable, and a gap for memory that is not mapped at all.
CUdeviceptr views = 0;
std::array<CUmemGenericAllocationHandle, 3> handles{};

void make_views() {
  views = reserve(4 * kStep);
  for (size_t i = 0; i < handles.size(); ++i) {
    handles[i] = create_step();
    const CUdeviceptr address = views + (i == 0 ? 0 : i + 1) * kStep;
    CU(cuMemMap(address, kStep, 0, handles[i], 0));
    allow(address, kStep, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    CU(cuMemsetD32(address, 100 + i, kStep / 4));
  }
  CU(cuCtxSynchronize());
  CU(cuMemMap(views + kStep, kStep, 0, handles[0], 0));
  allow(views + kStep, 2 * kStep, 0, CU_MEM_ACCESS_FLAGS_PROT_READ);
  allow(views, kStep, 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  CU(cuMemUnmap(views + 3 * kStep, kStep));
  CU(cuMemRelease(handles[0]));
}

void check_views() {
  REQUIRE(word_at(views + kStep - 4) == 100 && word_at(views + 2 * kStep) == 101);
  CU(cuMemsetD32(views, 7, 1));
  REQUIRE(word_at(views + kStep) == 7);
  REQUIRE(access_to(views + kStep, 0) == CU_MEM_ACCESS_FLAGS_PROT_READ);
  REQUIRE(access_to(views, 1) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  REQUIRE(access_to(views + kStep, 1) == CU_MEM_ACCESS_FLAGS_PROT_NONE);
  CU(cuMemMap(views + 3 * kStep, kStep, 0, handles[2], 0));
  allow(views + 3 * kStep, kStep, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  REQUIRE(word_at(views + 3 * kStep) == 102);

  CUmemGenericAllocationHandle retained = 0;
  CU(cuMemRetainAllocationHandle(&retained, reinterpret_cast<void*>(views + kStep + 9)));
  REQUIRE(retained == handles[0]);
  CUmemAllocationProp properties{};
  CU(cuMemGetAllocationPropertiesFromHandle(&properties, retained));
  REQUIRE(properties.requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const size_t before = free_device_bytes();
  CU(cuMemUnmap(views, 4 * kStep));
  REQUIRE(free_device_bytes() == before);
  for (const CUmemGenericAllocationHandle handle : handles) CU(cuMemRelease(handle));
  REQUIRE(free_device_bytes() == before + 3 * kStep);
}

uint64_t figure_of(CUmemoryPool pool, CUmemPool_attribute attribute) {
  cuuint64_t value = 0;
  CU(cuMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

void pool_figures() {
  constexpr size_t kBytes = 3'000'000;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = place_of(0);
  CUmemoryPool pool = nullptr;
  CU(cuMemPoolCreate(&pool, &properties));
  cuuint64_t all = UINT64_MAX;
  CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &all));
  const size_t before = free_device_bytes();
  CUdeviceptr address = 0;
  CU(cuMemAllocFromPoolAsync(&address, kBytes, pool, nullptr));
  CU(cuCtxSynchronize());
  REQUIRE(figure_of(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT) == kBytes);
  REQUIRE(figure_of(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= kBytes);
  CUmemoryPool owner = nullptr;
  CU(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address + 5));
  REQUIRE(owner == pool);
  const CUmemAccessDesc access{place_of(1), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CU(cuMemPoolSetAccess(pool, &access, 1));
  use_gpu(1);
  unsigned flags = 0;
  CU(cuPointerGetAttribute(&flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address));
  use_gpu(0);
  REQUIRE(flags == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
  REQUIRE(cuMemFreeAsync(address + 512, nullptr) == CUDA_ERROR_INVALID_VALUE);
  CU(cuMemFreeAsync(address, nullptr));
  CU(cuCtxSynchronize());
  REQUIRE(figure_of(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT) == 0);
  REQUIRE(figure_of(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == kBytes);
  CU(cuMemPoolTrimTo(pool, 0));
  REQUIRE(figure_of(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) == 0 && free_device_bytes() == before);
  CU(cuMemPoolDestroy(pool));

  // The default pool keeps nothing past a wait.
  free_to(Source::pool, allocate_from(Source::pool, kBytes));
  CU(cuCtxSynchronize());
  REQUIRE(free_device_bytes() == before);
}

// One stream is kept from getting to its free, which must not wait, nor hand the memory to the other stream.
void pool_order() {
  std::array<CUstream, 2> streams{};
  for (CUstream& stream : streams) CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  void* flag = nullptr;
  CU(cuMemHostAlloc(&flag, 4, CU_MEMHOSTALLOC_DEVICEMAP));
  *static_cast<volatile unsigned*>(flag) = 0;
  std::array<CUdeviceptr, 3> addresses{};
  CU(cuMemAllocAsync(addresses.data(), kStep, streams[0]));
  CU(cuStreamWaitValue32(streams[0], reinterpret_cast<CUdeviceptr>(flag), 1, CU_STREAM_WAIT_VALUE_EQ));
  CU(cuMemsetD32Async(addresses[0], 1, 1, streams[0]));
  CU(cuMemFreeAsync(addresses[0], streams[0]));
  CU(cuMemAllocAsync(&addresses[1], kStep, streams[1]));
  CU(cuMemsetD32Async(addresses[1], 2, 1, streams[1]));
  CU(cuStreamSynchronize(streams[1]));
  CU(cuMemAllocAsync(&addresses[2], kStep, streams[0]));
  CU(cuMemsetD32Async(addresses[2], 3, 1, streams[0]));
  *static_cast<volatile unsigned*>(flag) = 1;
  CU(cuCtxSynchronize());
  REQUIRE(word_at(addresses[1]) == 2 && word_at(addresses[2]) == 3);
  CU(cuMemFree(addresses[1]));
  CU(cuMemFreeAsync(addresses[2], streams[1]));
  CU(cuCtxSynchronize());
}

// For a device of 64 MiB. Nothing waits between the calls.
void pool_makes_room() {
  CUmemoryPool pool = nullptr;
  CU(cuDeviceGetDefaultMemPool(&pool, 0));
  cuuint64_t all = UINT64_MAX;
  CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &all));
  for (const size_t mib : {20, 30, 44, 10, 50}) free_to(Source::pool, allocate_from(Source::pool, mib << 20));
  free_to(Source::plain, allocate_from(Source::plain, 50 << 20));
}

}  // namespace

CUdeviceptr allocate_from(Source source, uint64_t bytes) {
  CUdeviceptr address = 0;
  if (source == Source::plain) CU(cuMemAlloc(&address, bytes));
  if (source == Source::pool) CU(cuMemAllocAsync(&address, bytes, nullptr));
  if (source != Source::mapped) return address;
  const size_t size = (bytes + kStep - 1) / kStep * kStep;
  address = reserve(size);
  for (size_t at = 0; at < size; at += kStep) {
    const CUmemGenericAllocationHandle handle = create_step();
    CU(cuMemMap(address + at, kStep, 0, handle, 0));
    CU(cuMemRelease(handle));
  }
  allow(address, size, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  mapped_sizes[address] = size;
  return address;
}

void free_to(Source source, CUdeviceptr address) {
  if (source == Source::plain) CU(cuMemFree(address));
  if (source == Source::pool) CU(cuMemFreeAsync(address, nullptr));
  if (source != Source::mapped) return;
  const size_t size = mapped_sizes.extract(address).mapped();
  CU(cuCtxSynchronize());
  CU(cuMemUnmap(address, size));
  CU(cuMemAddressFree(address, size));
}

const std::map<std::string, std::function<void()>>& framework_checks() {
  static const std::map<std::string, std::function<void()>> checks = {
      {"make_views", make_views}, {"check_views", check_views},         {"pool_figures", pool_figures},
      {"pool_order", pool_order}, {"pool_makes_room", pool_makes_room},
  };
  return checks;
}
