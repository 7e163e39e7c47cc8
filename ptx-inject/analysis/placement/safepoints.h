// Where a kernel's threads can stop, and what they must save there.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ptx-inject/analysis/placement/trip_cost.h"
#include "ptx-inject/analysis/values/counters.h"
#include "ptx-inject/analysis/values/pointers.h"
#include "ptx-inject/rewrite.h"

namespace hkc::ptx {

// Who decides together whether to stop. The lanes of a `loose_warp` may be in different loops or trips, so
// none can wait for another at a poll: they stop only if all happen to poll at once.
enum class Group { thread, loose_warp, warp, cta };

// How a loop comes to poll about once in `allowance` instructions.
struct Pacing {
  Loop loop;
  std::vector<BlockId> entries;  // The blocks outside it that lead to its header.
  uint32_t trip_cost = 0;
  uint32_t allowance = 0;
  // Either the loop runs in strips, by a nearer bound than its own, which adds nothing to a trip...
  std::optional<Counter> strips;
  std::vector<Instruction> strip_inputs;  // Computes what of the counter only the loop itself computes.
  bool charges = false;                   // The strips count against the budget of a loop around this one.
  // ...or it is unrolled this many times, and counts down a budget after each such round. A few
  // loops in strips are unrolled too.
  uint32_t copies = 1;
  // What `trip_cost` leaves out. These have an `allowance` too, and a trip that uses it up ends in a poll.
  std::vector<Toll> tolls;
  Group payer = Group::thread;  // Who is sure to pay the same tolls: the site's group, or only each thread.
  // If set, that trip leaves by this comparison, which decides the loop's last exit. Otherwise its round
  // ends.
  std::optional<Position> early_exit;
};

struct SavedRegister {
  RegisterId reg = kNoRegister;
  std::string base;  // If not empty, it is saved as an offset from this variable.
  Space space = Space::global;
  bool generic = false;
  bool is_uniform = false;  // All threads that are at the same point of their work have the same value in it.
};

// A loop's header, where threads poll; a barrier or collective, where they may meet some that stopped; or a
// place that all threads come to, where those that stopped gather.
struct Site {
  BlockId block = kNoBlock;
  Group group = Group::thread;
  std::optional<Pacing> pacing;  // Of a loop.
  bool meets_warp = false;       // Of a meeting: who may be waited for there.
  bool meets_cta = false;
  bool gathers = false;  // The loops whose threads gather here are the sites that come right after this one.
  bool parks = false;    // It is such a loop.
  std::vector<RegisterId> not_yet_written;  // Of such a loop: live where its threads gather, but not here.
  std::vector<RegisterId> intact;           // Of such a loop: live both here and there, in ascending order.
  std::vector<BlockId> within;              // The headers of the loops around it, outermost first.
  std::vector<SavedRegister> saved;
  std::vector<Instruction> recipe;  // Computes the other live registers.

  BlockId cold_copy = kNoBlock;  // Of `block`, if it gathers or parks. Set by copy_gathering_loops.
  // Set by insert_polls and insert_gatherings.
  BlockId resume_at = kNoBlock;     // Where a thread goes on, whether it is resumed or finds no slot.
  BlockId without_slot = kNoBlock;  // If it `gathers`: where the CTA goes instead if it finds no slot.
  // Reached once all live threads of the CTA have stopped; if it `parks`, once this thread has.
  BlockId stopped = kNoBlock;
  RegisterId number = kNoRegister;  // If it `parks`: tells the vote where a thread comes from.
};

struct Safepoints {
  std::vector<Site> sites;
  bool stoppers_meet_warp = false;  // Some site meets_warp, so a thread that stops must tell its warp first.
  std::set<Space> mixed;            // As in Pointers.
  bool needs_inlining = false;      // There are no sites, but inlining every call might help.
  std::map<std::string, uint32_t> needs_alignments;  // Or these might, as in Pointers.
  std::string reason;                                // For FreezePlan::reason, with or without sites.
};

// `registers` are those of the program's kernel. If it `waits` for other threads, it has no sites unless
// each loop that may wait has one.
Safepoints choose_safepoints(const Program& program, const Registers& registers,
                             const RewriteOptions& options, bool waits);

}  // namespace hkc::ptx
