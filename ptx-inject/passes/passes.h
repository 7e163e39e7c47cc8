// The passes, in the order in which rewrite.cpp runs them. One that cannot do its work fail()s with the
// reason, in words for users, and the kernel stays original.
#pragma once

#include <set>
#include <string>

#include "ptx-inject/analysis/placement/safepoints.h"
#include "ptx-inject/ir/routine.h"
#include "ptx-inject/passes/slot.h"
#include "ptx-inject/rewrite.h"
#include "ptx-inject/verdict.h"

namespace hkc::ptx {

// Copies `kernel` and all that it reaches.
Program gather_program(const Module& module, const Function& kernel);
Routine split_blocks(const Function& function);
// Part of that: gives each of the nested loops that share a header one of its own.
void separate_loops(Routine& routine);

// Keeps ptxas from contracting anything, as --fmad false does.
void pin_rounding(Program& program);

// Reaches __device__ variables through the constant array `table`, and lists them and the __constant__ ones.
void redirect_globals(Program& program, const std::string& table, Variants& variants);

// Inlines into the kernel, as far as it can, the callees that have any of the `wanted` traits.
inline constexpr Traits kEveryCall = ~Traits{0};
void inline_calls(Program& program, Traits wanted);
// Turns the .param variables of inlined calls into registers, or failing that into local memory.
void dissolve_parameters(Routine& routine, const std::set<std::string>& names);

// A volatile access to shared memory is taken to count on its warp being in step. This takes that back where
// its order among lanes can't matter: it is not to shared memory, or no access that could conflict with it is
// near.
void clear_lone_accesses(Program& program);

void add_parameters(const Module& module, Routine& kernel, Variants& variants);
void cap_registers(Routine& kernel, unsigned most);

// Copies the ways from the loops whose threads gather, for a CTA that then finds no slot.
void copy_gathering_loops(Routine& kernel, Safepoints& safepoints);
// Makes threads poll at the sites, and come together when one of them sees the stop.
void insert_polls(Routine& kernel, Safepoints& safepoints);
// Makes the threads that stop in a divergent loop go on to where the rest of their CTA will be.
void insert_gatherings(Routine& kernel, Safepoints& safepoints, const Slot& slot);
// Has those threads pass the places where ptxas joins the lanes of a warp, so that it still does.
void lead_through_joins(Routine& kernel, const Safepoints& safepoints, const Slot& slot);
// Writes, at the start of a strip, the bound that will end it, and takes its length from `budget`.
Operand limit_strip(Code& code, const Pacing& pacing, const std::optional<Operand>& budget);
// Makes a CTA that has stopped take a slot, save itself and exit.
void insert_saves(Routine& kernel, const Safepoints& safepoints, const Slot& slot);
// Makes a CTA that the work list gives a slot go on from it. For the resume variant only.
void insert_restores(Routine& kernel, const Safepoints& safepoints, const Slot& slot);

// Raises the alignment of these shared variables.
void align_variables(Program& program, const std::map<std::string, uint32_t>& alignments);
// Makes the static variables of `space` parts of one, so that they keep their distances from each other.
void merge_variables(Program& program, std::vector<Routine>& entries, Space space);

// Takes %ctaid and %nctaid from the work list.
void virtualize_grid(Routine& kernel);

// Which CTAs record themselves as unstarted if they find the stop published. The others run.
enum class Declining { none, any, unseated /* those past WorkList::seats */ };
// Makes the kernel exit if its launch is skipped. A stop has later launches skipped even if none decline.
void insert_gates(Routine& kernel, Declining declining, bool is_volta);

// How a CTA of the resume variant learns which item of the work list is its own (see abi.h).
enum class Items { by_position, by_original_id, in_order_of_start };
// The passes above take it to be the CTA's position in the launch. This puts the item in the place of that.
void find_items(Routine& kernel, Items items);

Function join_blocks(Routine routine);

}  // namespace hkc::ptx
