#pragma once

#include <mutex>
#include <optional>

#include "src/cuda/backends/driver_backend.h"
#include "src/cuda/backends/heap.h"
#include "src/cuda/backends/mapped_memory.h"
#include "src/cuda/backends/pools.h"

namespace hkc::cuda {

// Serves cuMemAlloc and cuMemAllocPitch from a Heap, and makes that memory behave as the driver's own would.
// Pools and MappedMemory get the calls that concern them, and every other call goes on to `rest`.
class DirectBackend final : public MemoryBackend {
 public:
  explicit DirectBackend(DriverBackend& rest) : rest_(rest) {}

  CUresult forward(const driver::Call& call, const Caller& caller) override;
  void context_ended(CUcontext context) override;
  bool owns(CUdeviceptr address) const override;
  direct::Pools* pools() override { return &pools_; }
  bool saves(CUdeviceptr address) const override;
  std::vector<ContextMemory> own_memory(const AnyContexts& contexts) const override;
  const char* advice_if_host_memory_is_short() const override { return "give the job more memory"; }

 private:
  // Keeps the mutex until the end of the expression: heap()->contains(address).
  struct LockedHeap {
    std::lock_guard<std::mutex> lock;
    direct::Heap& heap;

    direct::Heap* operator->() const { return &heap; }
  };
  LockedHeap heap() const { return {std::lock_guard(mutex_), heap_}; }

  bool allocate(const driver::Call& call, const Caller& caller);
  CUdeviceptr allocate_in_new_block(const Caller& caller, uint64_t bytes);
  CUresult free(CUdeviceptr address, const Caller& caller);
  CUresult change_peer_access(const driver::Call& call, const Caller& caller);
  CUresult describe(driver::Call call, const std::optional<direct::Heap::Allocation>& allocation);
  CUresult refuse(const driver::Call& call);

  DriverBackend& rest_;
  direct::MappedMemory mapped_;
  direct::Pools pools_;
  mutable std::mutex mutex_;  // For all that follows.
  mutable direct::Heap heap_;
  std::set<driver::Id> refused_;
};

}  // namespace hkc::cuda
