// A window: this rank's two roles in it, and the epochs that it has open.
#pragma once

#include <atomic>
#include <optional>
#include <set>

#include "mpi/rank/messages/algorithms.h"
#include "mpi/rank/windows/allocation.h"
#include "mpi/rank/windows/origin.h"
#include "mpi/rank/windows/target.h"

namespace hkc::mpi {

struct Window final : Accountable {
  using Handle = MPI_Win;

  // One rank's.
  struct Part {
    int64_t size = 0;
    int64_t unit = 1;     // Of displacements.
    bool spaced = false;  // That rank has asked for `alloc_shared_noncontig`.
    // These two are for a shared window, which every rank accesses by itself. The guard is set during an
    // accumulation.
    char* start = nullptr;
    std::atomic_flag* guard = nullptr;
  };

  Window(Communicator& own_ranks, int own_flavor, void* own_base)
      : Accountable(Kind::window),
        ranks(&own_ranks),
        flavor(own_flavor),
        base(own_base),
        origin(own_ranks),
        target(own_ranks, own_base) {}

  // Whether a call may reach `rank` now.
  bool may_access(int rank) const {
    return is_fenced || locked_all || locked.contains(rank) || (started && started->contains(rank));
  }

  // A barrier.
  void meet() const {
    const Ref<Schedule> schedule = new Schedule(*ranks);
    algorithms::barrier(*schedule, ranks->team());
    schedule->run();
  }

  const Ref<Communicator> ranks;  // One of its own.
  const int flavor;
  void* const base;
  std::vector<Part> parts;
  WindowAllocation allocation;
  Origin origin;
  Target target;

  // An epoch with MPI_MODE_NOCHECK takes no lock.
  enum class Hold { nothing, lock };
  bool is_fenced = false;
  std::map<int, Hold> locked;
  std::optional<Hold> locked_all;
  std::optional<std::set<int>> started;  // The targets of MPI_Win_start.
  std::optional<size_t> posted;          // How many origins MPI_Win_post has named.

  std::string name;
  Info::Entries hints;
  Attributes attributes;
  std::map<int, AttributeValue> predefined_attributes;  // C keeps pointers to these.
};

inline Window& object(MPI_Win handle) {
  static_cast<void>(object(MPI_COMM_WORLD));
  return resolve<Window>(handle, Kind::window, MPI_ERR_WIN);
}

// The predefined ones too.
inline std::optional<AttributeValue> find_attribute(MPI_Win handle, int key) {
  const Window& window = object(handle);
  const auto predefined = window.predefined_attributes.find(key);
  return predefined != window.predefined_attributes.end() ? predefined->second : window.attributes.get(key);
}

}  // namespace hkc::mpi
