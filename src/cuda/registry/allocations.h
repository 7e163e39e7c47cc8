// The memory that the app has from the driver.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "src/audit/journal.h"
#include "src/driver/driver.h"

namespace hkc::cuda {

enum class Memory {
  device,
  variable,  // A module's.
  pinned,
  managed,
  managed_on_host,  // Pinned memory in the place of managed.
  imported,         // Another process's, by IPC.
};

struct Allocation {
  uint64_t bytes = 0;
  Memory memory = Memory::device;
  CUcontext context = nullptr;  // Null if it outlives contexts.
  CUdevice gpu = 0;
  const void* module = nullptr;  // For a variable.
  bool exported = false;         // By IPC.

  bool on_device() const { return memory == Memory::device || memory == Memory::variable; }
};

class Allocations {
 public:
  void add(CUdeviceptr address, const Allocation& allocation) {
    by_address_[address] = allocation;
    if (audit::active()) audit::note_allocation(address, allocation.bytes);
  }
  // Removes the one that starts at `address`, and returns it.
  std::optional<Allocation> take(CUdeviceptr address) {
    const auto taken = by_address_.extract(address);
    return taken ? std::optional(taken.mapped()) : std::nullopt;
  }
  // The same for all that start in the range.
  std::map<CUdeviceptr, Allocation> take(CUdeviceptr address, uint64_t bytes) {
    std::map<CUdeviceptr, Allocation> taken;
    for (auto next = by_address_.lower_bound(address);
         next != by_address_.end() && next->first - address < bytes;) {
      taken.insert(by_address_.extract(next++));
    }
    return taken;
  }
  template <class Matches>
  void remove_if(Matches matches) {
    std::erase_if(by_address_, [&](const auto& entry) { return matches(entry.second); });
  }

  // The one that holds all of the range, or null.
  Allocation* find(CUdeviceptr address, uint64_t bytes = 1) {
    auto after = by_address_.upper_bound(address);
    if (after == by_address_.begin()) return nullptr;
    auto& [start, allocation] = *--after;
    const uint64_t offset = address - start;
    return offset < allocation.bytes && bytes <= allocation.bytes - offset ? &allocation : nullptr;
  }

  // What the app has allocated on `gpu`, or on all of them.
  uint64_t device_bytes(std::optional<CUdevice> gpu = std::nullopt) const {
    uint64_t bytes = 0;
    for (const auto& [address, each] : by_address_) {
      if (each.memory == Memory::device && gpu.value_or(each.gpu) == each.gpu) bytes += each.bytes;
    }
    return bytes;
  }

  const std::map<CUdeviceptr, Allocation>& all() const { return by_address_; }

 private:
  std::map<CUdeviceptr, Allocation> by_address_;
};

}  // namespace hkc::cuda
