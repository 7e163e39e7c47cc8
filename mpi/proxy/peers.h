// The other proxies, for storage levels, on a communicator of their own.
#pragma once

#include "mpi/proxy/pump.h"
#include "src/store/levels/peers.h"

namespace hkc::mpi::proxy {

class MpiPeers final : public store::Peers {
 public:
  // On the MPI thread of every rank. The rest is for any other thread.
  explicit MpiPeers(Pump& pump);

  uint32_t rank() const override { return rank_; }
  uint32_t size() const override { return size_; }
  std::vector<std::string> all_gather(const std::string& mine) override;
  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override;

 private:
  Pump& pump_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace hkc::mpi::proxy
