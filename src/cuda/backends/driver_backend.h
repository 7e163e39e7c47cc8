#pragma once

#include <mutex>

#include "src/cuda/backends/backend.h"

namespace hkc::cuda {

// Leaves all memory to the driver. It only notes which contexts have peer access, because the direct back end
// has to know that, and a restart may switch to it.
class DriverBackend final : public MemoryBackend {
 public:
  CUresult forward(const driver::Call& call, const Caller& caller) override;
  void context_ended(CUcontext context) override;
  bool owns(CUdeviceptr /*address*/) const override { return false; }
  direct::Pools* pools() override { return nullptr; }
  bool saves(CUdeviceptr /*address*/) const override { return false; }
  std::vector<ContextMemory> own_memory(const AnyContexts& /*contexts*/) const override { return {}; }
  const char* advice_if_host_memory_is_short() const override {
    return "give the job more memory, or start it with HKC_DATA_PATH=direct";
  }

  // The contexts that have peer access to the memory of `owner`, and their GPUs.
  std::set<CUcontext> peers_of(CUcontext owner) const;
  std::set<CUdevice> peer_gpus_of(CUcontext owner) const;

 private:
  struct PeerAccess {
    CUcontext owner;
    CUcontext peer;
    CUdevice peer_gpu;

    bool operator==(const PeerAccess&) const = default;
  };

  mutable std::mutex mutex_;
  std::vector<PeerAccess> peer_access_;
};

}  // namespace hkc::cuda
