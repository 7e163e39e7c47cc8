// The proxies on this host. They pass each other their ranks' wires, so that those ranks can exchange
// messages directly. A wire is a memfd, so nothing is left behind however the job ends.
#pragma once

#include <mpi.h>

#include <functional>
#include <map>
#include <vector>

#include "mpi/wire.h"
#include "src/base/file.h"

namespace hkc::mpi::proxy {

class Host {
 public:
  struct Neighbour {
    ranks::Neighbour place;
    Fd wire;
  };
  // Has the MPI thread start requests, and returns when they are complete.
  using Complete = std::function<void(const std::function<void(std::vector<MPI_Request>&)>& start)>;

  // On the MPI thread of every rank.
  Host();
  Cores cores() const { return cores_; }
  int world_size() const { return world_size_; }

  // On another thread of every rank. Gives the neighbours whose wires have come: all, unless containers keep
  // their proxies apart.
  std::vector<Neighbour> swap_wires(int own_wire, const Complete& complete) const;

  // These are for the MPI thread. MPI can't wake a proxy that sleeps, but a neighbour can.
  void add_bell(const Neighbour& neighbour);
  void wake(int rank) const;
  bool can_wake_all() const { return bells_.size() + 1 == static_cast<size_t>(world_size_); }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int size_ = 0;
  int place_ = 0;
  int world_size_ = 0;
  int world_rank_ = 0;
  Cores cores_{};
  std::map<int, Bell*> bells_;  // By rank.
};

}  // namespace hkc::mpi::proxy
