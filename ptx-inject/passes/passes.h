// The passes, which pipeline.cpp runs in this order. Each has a file of its name in one of these folders:
//
//   module/      moves a kernel into a module of its own, and sees to its variables
//   prepare/     reshapes the kernel's code without changing what it does
//   safepoints/  lets running threads stop, save themselves and go on (see analysis/placement/site.h)
//   entry/       changes how a variant is launched and how its CTAs start
//
// A pass that cannot do its work fail()s with the reason, in words for users, and the kernel stays original.
// tests/unit/passes/cases has examples of what each one does. Every function here must have some.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ptx-inject/analysis/placement/site.h"
#include "ptx-inject/analysis/values/fused_products.h"
#include "ptx-inject/ir/routine.h"
#include "ptx-inject/passes/slot.h"
#include "ptx-inject/variants.h"

namespace hkc::ptx {

// Copies `kernel` out of its module, as basic blocks, with all the functions and variables that it reaches.
Program extract_kernel(const Module& module, const Function& kernel);

// Gives each of the nested loops that share a header one of its own. A loop whose second back edge only
// skips the end of a trip gets a single latch instead.
void separate_nested_loops(Program& program);

// Spells out the rounding of each sum and product, so that ptxas fuses none of them, as under --fmad false.
void pin_rounding(Program& program);

// __device__ variables stay in the original module, so this reaches them through a table of their addresses,
// whose name ends in `suffix`. It lists them, and the __constant__ ones, for the host.
void redirect_globals(Program& program, const std::string& suffix, Variants& variants);

// Inlines into the kernel, as far as it can, the callees that have any of the `wanted` traits.
inline constexpr Traits kEveryCall = ~Traits{0};
void inline_calls(Program& program, Traits wanted);

// Repeats each of `products` just before the sums that it is fused with, so that a safepoint between them
// saves its factor instead.
void sink_products(Routine& kernel, const std::vector<FusedProduct>& products);

// Raises the alignment of shared variables, so that rounding their addresses gives the same in any layout.
void align_variables(Program& program, const Alignments& alignments);

// Appends the two parameters of abi.h, and tells the host where they lie.
void add_parameters(const Module& module, Routine& kernel, Variants& variants);

// Clones the paths from divergent loops to their gathering points, for a CTA that finds no slot there.
void clone_gathering_loops(Routine& kernel, Safepoints& safepoints);

// Makes threads look for the stop in each loop that has a site, and wait for each other once they see it.
void insert_polls(Routine& kernel, Safepoints& safepoints);

// Makes the CTAs of a cooperative launch agree on one grid barrier, at whose end they all stop.
void insert_grid_votes(Routine& kernel, Safepoints& safepoints);

// Makes the threads that stop in a divergent loop park their registers, and skip to their gathering point.
void insert_gatherings(Routine& kernel, Safepoints& safepoints, const Slot& slot);

// Has those threads pass the places where ptxas joins the lanes of a warp, so that it still joins them there.
void preserve_reconvergence(Routine& kernel, const Safepoints& safepoints, const Slot& slot);

// Makes a CTA that has stopped take a slot, save itself and exit.
void insert_saves(Routine& kernel, const Safepoints& safepoints, const Slot& slot);

// Returns the run variant and, unless the kernel can only drain, a copy as the resume variant. Names them.
std::vector<Routine> clone_variants(Routine kernel, Variants& variants);

// Lowers the kernel's .maxnreg to `most`, unless that is 0.
void cap_registers(Routine& kernel, unsigned most);

// Makes a CTA to which the work list gives a slot load its state from there, and go on at its site.
void insert_restores(Routine& kernel, const Safepoints& safepoints, const Slot& slot);

// Makes the %clock of a resumed CTA go on from where it stood when the CTA saved itself.
void virtualize_clocks(Routine& kernel, const Safepoints& safepoints);

// Takes the %ctaid and %nctaid that the kernel's own code reads from the work list.
void virtualize_grid(Routine& kernel);

// Which CTAs decline to start, and record that, if they find the stop published. The late ones are those
// past WorkList::must_start.
enum class Gate { none_may_decline, all_may_decline, late_ones_may_decline };
// Adds the test at which a CTA exits if its launch is skipped, and may decline if its launch is to stop.
void insert_gates(const Module& module, Routine& kernel, Gate gate);

// How a CTA of the resume variant finds its index in the work list (see abi.h).
enum class WorkIndex { by_position, by_original_id, by_ticket };
// The passes above use the CTA's position in the launch as that index. This puts the real one in its place.
void assign_work(Routine& kernel, WorkIndex work_index);

// Makes the static variables of each space parts of one, so that they keep their distances from each other.
void merge_variables(Program& program, std::vector<Routine>& entries, const std::set<Space>& spaces);

// Adds the entries to `output`, with all that they use. The names of their callees get `suffix`.
void emit_variants(Program program, std::vector<Routine> entries, const std::string& suffix, Module& output);

}  // namespace hkc::ptx
