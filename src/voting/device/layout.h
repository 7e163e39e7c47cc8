// The program's allocations at one moment, under numbers that are the same in every run of a stretch.
#pragma once

#include <span>
#include <vector>

#include "src/driver/driver.h"
#include "src/voting/ballot.h"

namespace hkc::voting {

struct Place {
  uint64_t number = 0;  // As in a Finding.
  CUdeviceptr address = 0;
  uint64_t bytes = 0;
  CUdevice gpu = 0;
  CUcontext context = nullptr;  // One from which it can be read.

  bool is_pinned() const { return (number & kPinnedNumber) != 0; }
};

class Layout {
 public:
  // They are sorted by address.
  explicit Layout(std::vector<Place> places) : places_(std::move(places)) {}

  const std::vector<Place>& places() const { return places_; }
  // The one that holds `address`, or null.
  const Place* find(uint64_t address) const;

  // Of `bytes`, which lie at `offset` in something larger. The parts of that can be added up.
  Fingerprint fingerprint(std::span<const std::byte> bytes, uint64_t offset) const;

 private:
  // Empty if `block` holds no pointer.
  std::vector<std::byte> relocate(std::span<const std::byte> block) const;

  std::vector<Place> places_;
};

}  // namespace hkc::voting
