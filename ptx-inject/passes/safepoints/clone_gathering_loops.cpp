#include <algorithm>
#include <map>
#include <set>

#include "ptx-inject/analysis/values/products.h"
#include "ptx-inject/passes/passes.h"

// A thread that has left its loop to gather can't go back into it: values that are the same in a warp would
// look to ptxas as if they were not. If its CTA finds no slot, it makes the rest of its way to the gathering
// point in a cold copy, which has no polls.
namespace hkc::ptx {
namespace {

// No copy of a loop may be entered in the middle. So a thread that starts within `depth` loops has a copy of
// their remainder for that depth, and moves to a shallower copy at the header of a shallower loop.
class PathCloner {
 public:
  PathCloner(Routine& kernel, const Registers& registers, Site& place)
      : kernel_(kernel), registers_(registers), flow_(registers.flow), place_(place) {
    place.cold_copy = kernel.add_block(kColdPlace);
  }

  void copy_from(Site& loop) {
    loop.cold_copy = copy_of(loop.block, loop.outer_headers.size());
    headers_.insert(loop.block);
  }

  void finish() {
    while (!unlinked_.empty()) {
      const Key key = unlinked_.back();
      unlinked_.pop_back();
      Block block = kernel_.blocks[key.second];
      for_each_edge(block, [&](BlockId& target) { target = copy_of(target, key.first); });
      block.place = kColdPlace;
      block.uniform_branch = false;
      if (headers_.contains(key.second))
        block.code.insert(block.code.begin(),
                          Instruction({.kind = Statement::Kind::pragma, .name = "\"nounroll\""}));
      kernel_.blocks[copies_.at(key)] = std::move(block);
    }
    for (const auto& [key, copy] : copies_) keep_products_apart(kernel_.blocks[copy], key.first);
  }

 private:
  using Key = std::pair<size_t, BlockId>;  // The copy's depth, and the original block.

  BlockId copy_of(BlockId block, size_t depth) {
    if (block == place_.block) return place_.cold_copy;
    if (LoopId loop = flow_.loop_of[block]; loop != kNoLoop && flow_.loops[loop].header == block) {
      size_t around = 0;
      while ((loop = flow_.loops[loop].parent) != kNoLoop) ++around;
      depth = std::min(depth, around);
    }
    const auto [entry, is_new] = copies_.try_emplace({depth, block});
    if (is_new) {
      entry->second = kernel_.add_block(kColdPlace);
      unlinked_.push_back(entry->first);
    }
    return entry->second;
  }

  // Whether `reg`, or a register that it is passed on to, is also written in a block that the copy lacks.
  bool merges_outside(RegisterId reg, size_t depth, int steps_left) const {
    const auto is_outside = [&](Position write) { return !copies_.contains({depth, write.block}); };
    bool merges = std::ranges::any_of(registers_.writes(reg), is_outside);
    for (const Position read : registers_.reads(reg)) {
      if (steps_left == 0 || registers_.is_branch(read) || !passes_on(registers_.at(read))) continue;
      for_each_result(registers_.at(read), [&](RegisterId next) {
        merges = merges || merges_outside(next, depth, steps_left - 1);
      });
    }
    return merges;
  }

  // ptxas does not fuse a product that merges with another value, but it would in a copy that lacks the
  // other.
  void keep_products_apart(Block& copy, size_t depth) const {
    constexpr int kMostSteps = 4;
    for (Instruction& product : copy.code) {
      if (is_contractible(product, "mul") && is_register(product.operands[0]) &&
          merges_outside(product.operands[0].reg, depth, kMostSteps))
        round_to_nearest(product);
    }
  }

  Routine& kernel_;
  const Registers& registers_;
  const Flow& flow_;
  Site& place_;
  std::map<Key, BlockId> copies_;
  std::vector<Key> unlinked_;
  std::set<BlockId> headers_;  // Of the loops whose threads park.
};

}  // namespace

void clone_gathering_loops(Routine& kernel, Safepoints& safepoints) {
  std::vector<Site>& sites = safepoints.sites;
  if (std::ranges::none_of(sites, &Site::gathers)) return;
  const Flow flow(kernel);
  const Registers registers(kernel, flow);
  for (size_t place = 0; place < sites.size(); ++place) {
    if (!sites[place].gathers) continue;
    PathCloner copier(kernel, registers, sites[place]);
    for (size_t i = place + 1; i < sites.size() && sites[i].parks; ++i) copier.copy_from(sites[i]);
    copier.finish();
  }
}

}  // namespace hkc::ptx
