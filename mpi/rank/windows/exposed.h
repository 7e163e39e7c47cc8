// The memory that this rank exposes in one window.
#pragma once

#include <map>

#include "mpi/rank/data/buffer.h"

namespace hkc::mpi {

class ExposedMemory {
 public:
  // Offsets count from `base`, which is null in a dynamic window.
  explicit ExposedMemory(void* base) : base_(reinterpret_cast<uintptr_t>(base)) {}

  void attach(const void* start, size_t size);
  void detach(const void* start);
  // Faults unless every byte of those items is exposed.
  Buffer items_at(int64_t offset, size_t count, Datatype& type) const;

 private:
  struct Region {
    uintptr_t end;
    bool on_device;
  };

  // The region that holds `low`, if it and those that adjoin it reach to `high`.
  const Region* find(__int128 low, __int128 high) const;

  uintptr_t base_;
  std::map<uintptr_t, Region> regions_;  // By their starts.
};

}  // namespace hkc::mpi
