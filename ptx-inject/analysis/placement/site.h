// Safepoints: where a kernel's threads can stop, and what they must save there. Placement produces these, and
// the passes in passes/safepoints turn them into code.
//
// A thread cannot just save itself and exit, because a barrier counts an exited thread as arrived. So all
// live threads of a CTA first come to a stop, each at some *site*. There are four kinds:
//
// - A loop site is the header of a long loop. Threads *poll* there, which is to look for the stop.
// - A sync site is one of the kernel's own barriers or warp collectives. A thread that waits there learns of
//   the stop through a vote. Only tier P has these.
// - A *gathering point* is a place after divergent loops that all threads of the CTA, or of a warp, come to
// anyway. A thread that stops
//   in such a loop *parks* its registers in local memory, and skips ahead to that place.
// - A grid site is the end of a grid barrier. A kernel that has those has no others.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ptx-inject/analysis/placement/trip_cost.h"
#include "ptx-inject/analysis/threads/grid_barriers.h"
#include "ptx-inject/analysis/values/counters.h"
#include "ptx-inject/analysis/values/pointers.h"

namespace hkc::ptx {

// Who decides together whether to stop. The lanes of a `loose_warp` may be in different loops or trips, so
// none can wait for another at a poll: they stop only if all happen to poll at once.
enum class Group { thread, loose_warp, warp, cta };

// How a loop comes to poll about once in `poll_interval` instructions. A counted loop is strip-mined, which
// adds nothing to a trip. Any other is unrolled, and counts down a budget after each round of its copies.
struct Pacing {
  Loop loop;
  std::vector<BlockId> entries;  // The blocks outside it that lead to its header.
  uint32_t trip_cost = 0;
  uint32_t poll_interval = 0;
  uint32_t unroll_factor = 1;    // A few strip-mined loops are unrolled too.
  std::vector<Position> pinned;  // Products that ptxas must not fuse with a sum of the next copy.

  std::optional<Counter> strips;          // Set if it is strip-mined.
  std::vector<Instruction> strip_inputs;  // Computes the counter's invariants that lie within the loop.
  bool charges = false;                   // The strips count against the budget of a loop around this one.
  // That loop's threads poll together, and so can't go by the budget of each. This one does, whenever it
  // starts.
  bool checks_budget = false;

  // What `trip_cost` leaves out. These have a budget of their own, and a trip that uses it up ends in a poll.
  std::vector<HeavyRegion> heavy_regions;
  // Who is sure to run the same heavy regions: the site's group, or only each thread.
  Group charged_group = Group::thread;
  // If set, such a trip leaves for the poll by this comparison, which decides the loop's last exit. Otherwise
  // it finishes its round.
  std::optional<Position> early_exit;
};

struct SavedRegister {
  RegisterId reg = kNoRegister;
  std::string base;  // If not empty, it is saved as an offset from this variable.
  Space space = Space::global;
  bool generic = false;
  uint32_t alignment = 1;   // That offset is a multiple of this.
  bool is_uniform = false;  // All threads that are at the same point of their work have the same value in it.
};

struct Site {
  BlockId block = kNoBlock;
  std::vector<BlockId> outer_headers;  // Of the loops around it, outermost first.
  std::vector<SavedRegister> saved;
  std::vector<Instruction> rematerialized;  // Computes the other live registers again, after a restore.
  Group group = Group::thread;              // Who polls together in a loop, or votes at a gathering point.

  // Of a loop site.
  std::optional<Pacing> pacing;
  bool parks = false;                       // Its threads go to the last site before it that `gathers`.
  std::vector<RegisterId> not_yet_written;  // If it parks: live at the gathering point, but not here.
  std::vector<RegisterId> intact;           // If it parks: live both here and there, in ascending order.

  // Of a sync site: whom a thread may be waiting for there.
  bool meets_warp = false;
  bool meets_cta = false;

  bool gathers = false;  // It is a gathering point. The sites that park for it come right after it.

  std::optional<GridWait> grid_wait;  // Set if it is a grid site. Those are in the order of the flow.

  // The rest is set by the passes.
  BlockId cold_copy = kNoBlock;     // If it gathers or parks: a clone of `block` that leads to no poll.
  BlockId resume_at = kNoBlock;     // Where a thread goes on, whether it is resumed or finds no slot.
  BlockId without_slot = kNoBlock;  // If it gathers: where the CTA goes instead if it finds no slot.
  // Reached once all live threads of the CTA have stopped; if it parks, once this thread has.
  BlockId stopped = kNoBlock;
  RegisterId number = kNoRegister;  // If it parks: tells the gathering point where a thread comes from.
};

struct Safepoints {
  std::vector<Site> sites;
  std::vector<Position> grid_arrivals;  // As in GridBarriers, if it has grid sites.
  bool stoppers_meet_warp = false;  // Some site meets_warp, so a thread that stops must tell its warp first.
  std::set<Space> mixed;            // As in Pointers.
  bool is_partial = false;          // There are sites, but not in each long loop, or a callee loops.
  bool needs_inlining = false;      // There are no sites, but inlining every call might help.
  Alignments needs_alignments;      // There are no sites, but aligning these variables might help.
  std::string reason;               // For FreezePlan::reason, with or without sites.
};

}  // namespace hkc::ptx
