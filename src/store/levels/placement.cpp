#include "src/store/levels/placement.h"

#include <algorithm>
#include <map>

namespace hkc::store {

RankClasses::RankClasses(const std::vector<std::string>& name_by_rank) {
  std::map<std::string, uint32_t> numbers;
  for (const std::string& name : name_by_rank) {
    const auto [entry, is_new] = numbers.emplace(name, ranks_.size());
    if (is_new) {
      ranks_.emplace_back();
      names_.push_back(name);
    }
    ranks_[entry->second].push_back(class_.size());
    class_.push_back(entry->second);
  }
}

uint32_t partner_of(const RankClasses& nodes, uint32_t rank) {
  const Ranks& here = nodes.around(rank);
  const Ranks& there = nodes.all()[(nodes.of(rank) + 1) % nodes.all().size()];
  return there[(std::ranges::lower_bound(here, rank) - here.begin()) % there.size()];
}

// Ranks are dealt like cards, node by node, to at least as many groups as the fullest node has ranks. That
// also puts a group's members far apart, where they are less likely to share a rack.
std::vector<Ranks> parity_groups(const RankClasses& nodes, unsigned size, unsigned parities) {
  size_t ranks = 0;
  size_t fullest = 0;
  for (const Ranks& node : nodes.all()) {
    ranks += node.size();
    fullest = std::max(fullest, node.size());
  }
  std::vector<Ranks> groups(std::max(fullest, std::min((ranks + size - 1) / size, ranks / (parities + 1))));
  size_t dealt = 0;
  for (const Ranks& node : nodes.all()) {
    for (const uint32_t rank : node) groups[dealt++ % groups.size()].push_back(rank);
  }
  return groups;
}

}  // namespace hkc::store
