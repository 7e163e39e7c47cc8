// What the rewriter is asked for, and what it tells the host about a kernel and its variants.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hkc::ptx {

// From best to worst. An `original` kernel has no variants; users see it as "drain".
enum class Freeze { inflight, cta, drain, original };

struct RewriteOptions {
  Freeze best = Freeze::inflight;  // No kernel gets more than this.
  // The ways in which threads may stop (docs/reference/freezing.md). A loop that has none left gets no
  // safepoint.
  bool tier_t = true;
  bool tier_u = true;
  bool gathering = true;
  bool tier_p = false;
  bool fmad = true;  // False if the original was assembled with --fmad false.
  // The most registers a thread may use, as .maxnreg; 0 for no cap.
  unsigned max_registers = 0;
  bool cap_run_variant = true;  // If not, only the resume variant gets that cap.
  // Roughly how many instructions a thread runs between two polls.
  unsigned poll_instructions = 16000;
};

// What a thread of a compiled kernel takes.
struct Footprint {
  unsigned registers = 0;
  unsigned local_bytes = 0;
};

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
};

// How a kernel will freeze.
struct FreezePlan {
  std::string kernel;
  Freeze freeze = Freeze::original;
  std::string reason;  // In words for users; never empty.
  bool loops = false;  // It, or a function that it calls, has a loop or can't be seen.
  // It freezes in flight, but a long loop has no safepoint. A checkpoint waits for the threads in that one.
  bool is_partial = false;
  // It freezes in flight, and its threads may wait for each other. abi.h says what it needs.
  bool waits = false;
  // It freezes in flight, with all its CTAs at one grid barrier of cooperative groups, and nowhere else.
  bool stops_as_grid = false;
  bool spins_between_barriers = false;  // If so: it may also wait for something else, in a loop of its own.
  std::vector<Parameter> parameters;
  std::vector<uint32_t> loop_parameters;  // Indices of the parameters that a loop's exit may depend on.
  // The length of a loop may depend on more than the parameters and the thread's position: on memory, say.
  bool loops_on_memory = true;
};

// A __constant__ variable of the original module. The host keeps the variants' copy, of the same name, equal
// to it.
struct Constant {
  std::string name;
  uint64_t bytes = 0;
};

struct Variants {
  FreezePlan plan;
  std::string ptx;     // A module of its own. Empty for Freeze::original.
  std::string run;     // Entry names.
  std::string resume;  // Empty for Freeze::drain, which leaves no records.
  // The resume variant is launched on the original's grid, and WorkList::ctas is turned round (see abi.h).
  bool resumes_on_original_grid = false;
  Parameter control;  // Where the two added parameters lie.
  Parameter seq;
  // The original module's __device__ variables that the variants use. The host writes their addresses, in
  // this order, to the variants' `.const .u64` array named `address_table`.
  std::vector<std::string> globals;
  std::string address_table;
  std::vector<Constant> constants;
  // A slot takes at most fixed + threads * per_thread + dynamic shared memory, rounded up to kSlotAlignment.
  uint64_t slot_fixed_bytes = 0;
  uint64_t slot_bytes_per_thread = 0;
  // Of the local variables that the original does not declare: for parking, and from inlined functions.
  uint64_t added_local_bytes = 0;
};

}  // namespace hkc::ptx
