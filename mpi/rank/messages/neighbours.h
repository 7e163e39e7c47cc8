// The other ranks on this host, from one checkpoint to the next, and the rings through which this one writes
// to them. The checkpoint thread makes this object, and in the end cuts it off. The program's threads write.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "mpi/rank/messages/direct_ring.h"
#include "mpi/wire.h"

namespace hkc::mpi {

class Neighbours {
 public:
  // What this rank has mapped of a neighbour's wire.
  struct View {
    Signals signals;
    DirectRing ring;
  };
  struct Unmap {
    void operator()(View* view) const;
  };

  struct Route {
    std::unique_ptr<View, Unmap> view;
    uint32_t ring = 0;
    std::optional<DirectWriter> writer;
    // Since the last record that had room.
    std::chrono::nanoseconds waited{};
    std::chrono::steady_clock::time_point last_try;
  };

  enum class Outcome {
    written,
    full,
    unsure,  // The rings were cut off meanwhile, so the record may have arrived or not.
  };

  explicit Neighbours(uint32_t ranks) : routes_(ranks) {}

  // One that can't be mapped stays a stranger, who is reached through the proxies.
  void add(const ranks::Neighbour& neighbour, int wire);
  // Puts private memory in place of the neighbours', under the feet of any thread that is writing. On a
  // failure errno is set, and the rank can't go on.
  bool cut_off();

  bool include(int rank) const { return routes_[rank] != nullptr; }
  bool are_all_other_ranks() const { return count_ + 1 == routes_.size(); }
  bool are_cut_off() const { return cut_off_; }

  // Null unless `rank` is a neighbour whose rings are open.
  Route* route_to(int rank) const {
    Route* route = routes_[rank].get();
    return route != nullptr && !cut_off_ && route->view->signals.direct.open ? route : nullptr;
  }

  // Has `fill` write a record of `size` bytes, and wakes the reader.
  template <class Fill>
  Outcome write(Route& route, size_t size, const Fill& fill) {
    if (!route.writer) start_writing(route);
    const bool written = route.writer->write(size, fill);
    // A real fence would wait for the reader's cache. Conduit::Waiting::sleep() makes up for the lack.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (written && route.view->signals.sleepers != 0) route.view->signals.announce();
    if (cut_off_) return Outcome::unsure;
    return written ? Outcome::written : Outcome::full;
  }

 private:
  void start_writing(Route& route) const;

  std::vector<std::unique_ptr<Route>> routes_;  // By rank.
  size_t count_ = 0;
  std::atomic<bool> cut_off_{false};
};

}  // namespace hkc::mpi
