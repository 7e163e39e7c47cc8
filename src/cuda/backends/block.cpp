#include "src/cuda/backends/block.h"

namespace hkc::cuda::direct {

Block::Block(CUcontext context, CUdevice gpu, uint64_t bytes) : context_(context) {
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties_.location.id = gpu;
  size_t step = 0;
  driver::check(HKC_CU(cuMemGetAllocationGranularity)(&step, &properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
                "the GPU can't map memory");
  bytes_ = round_up(bytes, step);
  driver::check(HKC_CU(cuMemAddressReserve)(&base_, bytes_, 0, 0, 0), "can't reserve device addresses");
}

Block::~Block() {
  if (mapped_) HKC_CU(cuMemUnmap)(base_, bytes_);
  HKC_CU(cuMemAddressFree)(base_, bytes_);
}

void Block::map(const std::set<CUdevice>& peers) {
  if (mapped_) return;
  CUmemGenericAllocationHandle memory = 0;
  driver::check(HKC_CU(cuMemCreate)(&memory, bytes_, &properties_, 0), "can't get device memory");
  const CUresult result = HKC_CU(cuMemMap)(base_, bytes_, 0, memory, 0);
  HKC_CU(cuMemRelease)(memory);  // From here on the mapping alone keeps it.
  driver::check(result, "can't map device memory");
  mapped_ = true;
  allow(properties_.location.id, true);
  for (const CUdevice peer : peers) allow(peer, true);
}

void Block::unmap() {
  if (mapped_) driver::check(HKC_CU(cuMemUnmap)(base_, bytes_), "can't unmap device memory");
  mapped_ = false;
}

void Block::allow(CUdevice gpu, bool allowed) const {
  CUmemAccessDesc access{properties_.location,
                         allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE};
  access.location.id = gpu;
  driver::check(HKC_CU(cuMemSetAccess)(base_, bytes_, &access, 1), "can't set the access to device memory");
}

}  // namespace hkc::cuda::direct
