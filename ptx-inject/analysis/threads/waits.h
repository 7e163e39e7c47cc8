// Finds loops that may wait for another thread: spin locks, look-back scans, grid barriers.
#pragma once

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

struct Wait {
  enum class For { nothing, own_cta, other_cta };

  For whom = For::nothing;
  uint32_t line = 0;  // Of the instruction that makes the loop suspect.
};

// Which loops that watch memory are taken to wait, whatever they load. Each includes those before it. A loop
// whose exit depends on local memory hides its progress there, as those of a debug build do.
enum class Suspects { signalling_loops, loops_on_local_memory, all_loops };

// The farthest-reaching wait in `program`, whose kernel has `registers`. A loop is taken to wait if a way out
// of it, or out of a part that can repeat by itself, depends on something that it loads and that another
// thread could write, other than a ticket (tickets.h); and if any of these holds:
// - It has a fence, a sleep, a call or anything else that is meant to make a load see a new value.
// - That way out depends on an atomic, or on a volatile or uncached load.
// - The load is a plain one, but reads the same place again and again.
// A loop that waits for its own CTA counts as waiting for another if any loop may be listening to one.
Wait find_wait(const Program& program, const Registers& registers, Suspects suspects);

// The kernel's loops that would be taken to wait if they signalled. Inlining may have removed the call that
// did.
std::vector<LoopId> find_loops_that_watch_memory(const Program& program, const Registers& registers);

// A loop that repeats a compare-and-swap until nobody interferes. It ends even if all others stand still.
bool retries_swap(const Registers& registers, LoopId loop);

}  // namespace hkc::ptx
