// Which ranks share a node, and so who may hold whose copies.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::store {

using Ranks = std::vector<uint32_t>;

// The ranks, sorted into classes with equal names. RankClasses are in the order of their first ranks.
class RankClasses {
 public:
  RankClasses() = default;
  explicit RankClasses(const std::vector<std::string>& name_by_rank);

  const std::vector<Ranks>& all() const { return ranks_; }
  uint32_t of(uint32_t rank) const { return class_[rank]; }
  const Ranks& around(uint32_t rank) const { return ranks_[class_[rank]]; }
  const std::string& name(uint32_t rank) const { return names_[class_[rank]]; }

 private:
  std::vector<uint32_t> class_;
  std::vector<Ranks> ranks_;
  std::vector<std::string> names_;
};

// A rank on the next node, of at least two.
uint32_t partner_of(const RankClasses& nodes, uint32_t rank);

// Every rank is in one group, and no two of a group share a node. Groups have about `size` members, and more
// than `parities` unless there are too few nodes for that, or one node has too many of the ranks.
std::vector<Ranks> parity_groups(const RankClasses& nodes, unsigned size, unsigned parities);

}  // namespace hkc::store
