// A set of addresses, kept as ranges.
#pragma once

#include <cstdint>
#include <map>

namespace hkc::host {

class RangeSet {
 public:
  // These take a range's start and the address behind it.
  void add(uint64_t start, uint64_t end);
  void remove(uint64_t start, uint64_t end);
  bool overlaps(uint64_t start, uint64_t end) const;

  void remove(const RangeSet& other);
  bool empty() const { return ends_.empty(); }

  // Pairs of start and end, in order. Neighbours may touch.
  auto begin() const { return ends_.begin(); }
  auto end() const { return ends_.end(); }

 private:
  std::map<uint64_t, uint64_t> ends_;
};

}  // namespace hkc::host
