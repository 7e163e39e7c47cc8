#include "src/host/suspension/range_set.h"

#include <iterator>

namespace hkc::host {

void RangeSet::add(uint64_t start, uint64_t end) {
  remove(start, end);
  if (start < end) ends_.emplace(start, end);
}

void RangeSet::remove(uint64_t start, uint64_t end) {
  while (overlaps(start, end)) {
    const auto last = std::prev(ends_.lower_bound(end));
    if (last->second > end) ends_.emplace(end, last->second);
    if (last->first < start) {
      last->second = start;
    } else {
      ends_.erase(last);
    }
  }
}

bool RangeSet::overlaps(uint64_t start, uint64_t end) const {
  const auto behind = ends_.lower_bound(end);
  return start < end && behind != ends_.begin() && std::prev(behind)->second > start;
}

void RangeSet::remove(const RangeSet& other) {
  for (const auto& [start, end] : other) remove(start, end);
}

}  // namespace hkc::host
