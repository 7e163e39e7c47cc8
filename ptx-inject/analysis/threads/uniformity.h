// Divergence analysis: where the threads of a CTA, or of a warp, are sure to go the same way.
//
// A register *varies* if it depends on the thread's position, on memory that may change, or on a divergent
// branch. A branch is divergent if its predicate varies, and so is all that lies between it and its nearest
// post-dominator. Barriers tell more: threads that pass an aligned barrier on each trip of a loop must make
// the same trips, so that loop's exit is *trusted* even if its predicate varies.
#pragma once

#include <vector>

#include "ptx-inject/analysis/threads/broadcasts.h"

namespace hkc::ptx {

// A thread that is bound to exit without meeting another counts as gone: barriers do not wait for it for
// long. So an early return does not make the rest of a kernel divergent.
class Uniformity {
 public:
  // `holds` marks the blocks where a thread may meet others, or stay for long.
  Uniformity(const Program& program, const Registers& registers, std::vector<bool> holds)
      : Uniformity(registers, std::move(holds), find_broadcasts(program, registers), Races::possible) {}

  bool is_uniform(RegisterId reg) const { return reg == kNoRegister || varies_from_[reg] == kNever; }
  // Whether threads may go different ways at the end of `block`, if only for some of them to exit.
  bool may_part(BlockId block) const { return !branches_alike(block) || left_early_[block]; }

  // Whether all threads of the CTA, or all lanes of each warp, take the back edges of `loop` together.
  bool repeats_with_cta(LoopId loop) const;
  bool repeats_with_warp(LoopId loop) const;
  // Whether each trip passes a collective of the whole warp, or an inner loop that does. Its lanes then tend
  // to repeat the loop together.
  bool passes_collective(LoopId loop) const;
  // The blocks whose collective may be run by some lanes while the rest run another like it, or the same one
  // in another trip. In ascending order.
  const std::vector<BlockId>& pairing_collectives() const { return pairing_collectives_; }
  // By block: the first one after it that all threads of the CTA come to together, or kNoBlock.
  std::vector<BlockId> reconvergence_points() const;
  // By block: the collective of the whole warp that a thread is sure to come to before any other, or any
  // barrier, if all lanes meet at that very one. Otherwise kNoBlock.
  std::vector<BlockId> warp_meeting_points() const;
  // Whether some threads may wait at one barrier while the rest wait at another, as specialised warps do. The
  // place of one thread then says nothing of where the others are.
  bool splits_barriers() const { return splits_barriers_; }
  bool has_only_aligned_barriers() const { return has_only_aligned_barriers_; }

 private:
  static constexpr uint32_t kNever = ~uint32_t{0};

  // Whether a plain load may meet a store of another thread, and give two threads different values.
  enum class Races { possible, none };

  struct Split {
    BlockId branch = kNoBlock;
    bool has_none_in_common = false;
  };

  Uniformity(const Registers& registers, std::vector<bool> holds, Broadcasts broadcasts, Races races);

  std::vector<BlockId> find_joins() const;
  bool branches_alike(BlockId block) const;
  bool has(BlockId block, Traits traits) const;
  bool levels_threads(BlockId block) const;
  bool varies_by_itself(const Instruction& instruction) const;
  void mark_varying(Position write);
  void mark_divergent(BlockId branch);
  void propagate();
  bool may_leave_early(BlockId exit) const;
  bool may_linger(BlockId branch) const;
  bool mark_values_of_early_exits();
  void find_varying();
  void find_awaited();
  template <class Meets>
  bool meets_each_trip(LoopId loop, Meets&& meets) const;
  bool meets_warp_each_trip(LoopId loop) const;
  bool passes_barrier(LoopId loop) const;
  template <class Waits>
  std::vector<BlockId> first_waits(BlockId from, BlockId until, Waits&& waits) const;
  std::vector<Split> find_splits() const;
  bool may_overtake() const;
  bool may_lap(BlockId exit) const;
  bool leads_to_one_barrier_both_ways(BlockId exit) const;
  std::vector<Split> find_barrier_trouble();
  std::vector<bool> find_unhindered_exits() const;
  std::vector<bool> find_lingering() const;
  void discount_races(const std::vector<Split>& found);
  bool must_agree_on_barrier(BlockId branch) const;
  std::vector<uint64_t> find_next_collectives(const std::vector<uint64_t>& kinds) const;
  void find_loose_lanes();
  std::vector<BlockId> real_exits(LoopId loop) const;

  const Registers& registers_;
  const Flow& flow_;
  Broadcasts broadcasts_;
  Races races_;
  bool generic_may_be_local_;
  std::vector<uint32_t> stages_;  // By block. A write can reach no read of an earlier stage.
  std::vector<bool> holds_;
  Edges onward_;  // The edges of threads that are not gone.
  std::vector<BlockId> join_;
  // A single barrier, in at most one loop: threads that meet there are in the same trip, aligned or not.
  bool has_one_barrier_ = false;
  bool has_only_aligned_barriers_ = true;
  bool splits_barriers_ = false;
  // Some threads may pass a barrier that others go around. One that we add could then pair with the kernel's
  // own.
  bool skews_barriers_ = false;
  std::vector<bool> loose_;  // Blocks where the lanes of a warp may be out of step, though they meet.
  std::vector<BlockId> pairing_collectives_;
  std::vector<bool> trusted_;  // Branches that would otherwise take an aligned barrier apart.
  std::vector<std::pair<LoopId, BlockId>> trusted_exits_;
  std::vector<bool> left_early_;  // Such exits that some threads may take before the rest, on their way out.
  std::vector<bool> may_exit_unhindered_;  // From a block's start, with no barrier on the way.
  std::vector<bool> lingering_;
  std::vector<Position> doubted_;
  std::vector<bool> divergent_;
  std::vector<BlockId> reached_from_;  // The last branch whose region took in a block.
  // Blocks where others may be waiting for a thread to exit, at a barrier or collective that it went around.
  // It cannot wait for them there in turn.
  std::vector<bool> awaited_;
  std::vector<uint32_t> varies_from_;  // By register: the first stage at which it is given a varying value.
  std::vector<RegisterId> work_;
};

}  // namespace hkc::ptx
