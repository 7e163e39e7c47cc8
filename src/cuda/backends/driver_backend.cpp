#include "src/cuda/backends/driver_backend.h"

namespace hkc::cuda {

CUresult DriverBackend::forward(const driver::Call& call, const Caller& caller) {
  const CUresult result = driver::forward(call);
  if (result != CUDA_SUCCESS || call.entry().kind != driver::Kind::change_peer_access) return result;
  if (caller.context == nullptr) return result;
  const PeerAccess access{call[arg::context], caller.context, caller.gpu};
  const std::lock_guard lock(mutex_);
  std::erase(peer_access_, access);
  if (call.is(driver::Id::k_cuCtxEnablePeerAccess)) peer_access_.push_back(access);
  return result;
}

void DriverBackend::context_ended(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(peer_access_,
                [&](const PeerAccess& each) { return each.owner == context || each.peer == context; });
}

std::set<CUcontext> DriverBackend::peers_of(CUcontext owner) const {
  const std::lock_guard lock(mutex_);
  std::set<CUcontext> peers;
  for (const PeerAccess& each : peer_access_) {
    if (each.owner == owner) peers.insert(each.peer);
  }
  return peers;
}

std::set<CUdevice> DriverBackend::peer_gpus_of(CUcontext owner) const {
  const std::lock_guard lock(mutex_);
  std::set<CUdevice> gpus;
  for (const PeerAccess& each : peer_access_) {
    if (each.owner == owner) gpus.insert(each.peer_gpu);
  }
  return gpus;
}

}  // namespace hkc::cuda
