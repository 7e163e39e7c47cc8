// Memory that the app makes with cuMemCreate and maps itself, as JAX and PyTorch's expandable segments do.
//
// To take it off the device, hkc must release the driver's handle and make another one later. So the app gets
// a handle of hkc's, which stays the same. hkc holds one reference to the driver's for as long as the app has
// a reference or a mapping.
//
// Memory stays the driver's to save while it can't be written whole through one mapping, and for good once it
// has been shared.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "src/cuda/backends/backend.h"

namespace hkc::cuda::direct {

class MappedMemory {
 public:
  // Nothing if the call concerns no such memory.
  std::optional<CUresult> serve(const driver::Call& call);

  // As for a MemoryBackend.
  bool saves(CUdeviceptr address) const;
  std::vector<ContextMemory> own_memory(const AnyContexts& contexts) const;

 private:
  class Physical;
  using Handle = CUmemGenericAllocationHandle;

  std::optional<CUresult> create(const driver::Call& call);
  CUresult use_handle(driver::Call call);
  std::optional<CUresult> retain(const driver::Call& call);
  std::optional<CUresult> unmap(const driver::Call& call);
  CUresult set_access(const driver::Call& call);
  // With the mutex. The one that is mapped there, or null.
  std::shared_ptr<Physical> mapped_at(CUdeviceptr address) const;

  mutable std::mutex mutex_;  // For all that follows, and for the records in each Physical.
  std::map<Handle, std::shared_ptr<Physical>> referenced_;
  std::map<CUdeviceptr, std::shared_ptr<Physical>> mapped_;
  uint64_t made_ = 0;
};

}  // namespace hkc::cuda::direct
