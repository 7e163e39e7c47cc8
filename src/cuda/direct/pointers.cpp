// Calls about an address, for which the driver would describe a whole block.
#include <set>

#include "src/base/log.h"
#include "src/cuda/calls/calls.h"
#include "src/cuda/direct/calls.h"

namespace hkc::cuda::direct {
namespace {

using driver::Call;
using driver::Id;

struct Placed {
  CUdeviceptr start = 0;
  Allocation allocation;
};

std::optional<Placed> allocation_at(CUdeviceptr address) {
  Allocations& allocations = ledger().allocations;
  if (allocations.find(address) == nullptr) return std::nullopt;
  const auto& [start, allocation] = *std::prev(allocations.all().upper_bound(address));
  return Placed{start, allocation};
}

template <class T>
void store(void* result, T value) {
  if (result != nullptr) std::memcpy(result, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

// False if the driver's own answer is right.
bool store_attribute(void* result, CUpointer_attribute attribute, const Placed& placed) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: store(result, placed.allocation.context); return true;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: store(result, placed.start); return true;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: store(result, placed.allocation.bytes); return true;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: store(result, placed.allocation.direct_id); return true;
    default: return false;
  }
}

CUresult get_attribute(Section& section, const Call& call, const Placed& placed) {
  void* result = call[arg::value_out];
  if (result != nullptr && store_attribute(result, call[arg::attribute], placed)) {
    return CUDA_SUCCESS;
  }
  return calls::forward(section, call);
}

CUresult get_attributes(Section& section, const Call& call, const Placed& placed) {
  const CUresult result = calls::forward(section, call);
  for (unsigned i = 0; result == CUDA_SUCCESS && i < call[arg::count]; ++i) {
    store_attribute(call[arg::values_out][i], call[arg::attributes][i], placed);
  }
  return result;
}

CUresult get_range(const Call& call, const Placed& placed) {
  store(call[arg::address_out], placed.start);
  store(call[arg::bytes_out], placed.allocation.bytes);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult describe_memory(Section& section, Call& call) {
  const CUdeviceptr address = call[arg::address];
  if (!owns(address)) return calls::forward(section, call);
  const std::optional<Placed> placed = allocation_at(address);
  if (!placed) {
    call.set(arg::address, 0);  // Like a gap in a block, it is nobody's.
    return calls::forward(section, call);
  }
  switch (call.id()) {
    case Id::k_cuPointerGetAttribute: return get_attribute(section, call, *placed);
    case Id::k_cuPointerGetAttributes: return get_attributes(section, call, *placed);
    case Id::k_cuMemGetAddressRange_v2: return get_range(call, *placed);
    case Id::k_cuPointerSetAttribute: return refuse(call);  // Its one attribute prepares for RDMA.
    default: return CUDA_ERROR_INVALID_VALUE;               // These are for memory that the app has mapped.
  }
}

CUresult refuse(const Call& call) {
  static auto& told = *new std::set<Id>;  // Never destroyed: hooks run during exit.
  if (told.insert(call.id()).second) {
    log_warning(
        "{} fails under HKC_DATA_PATH=direct, whose memory can't be shared by IPC or RDMA; use "
        "HKC_DATA_PATH=driver if the program needs it",
        call.entry().name);
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace hkc::cuda::direct
