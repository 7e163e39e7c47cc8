// Loops that count: their exit compares a bound with a value that moves by the same step on each trip.
#pragma once

#include <optional>
#include <vector>

#include "ptx-inject/analysis/values/invariants.h"

namespace hkc::ptx {

// base + literal + addend, where either register may be absent.
struct Affine {
  RegisterId base = kNoRegister;  // Changes with each trip; its value at the loop's header is meant.
  int64_t literal = 0;
  RegisterId addend = kNoRegister;  // Does not change within the loop.
};

struct Counter {
  enum class Test { differs, below, above };  // What holds while the loop goes on; `below` may include equal.

  BlockId exit = kNoBlock;
  Position compare;          // The setp that decides `exit`'s branch.
  size_t bound_operand = 0;  // Which of its operands is the bound.
  Operand bound;
  Affine tested;  // The other one.
  Affine step;    // Has no base, and only one of the other two.
  Test test = Test::differs;
  bool is_signed = false;
  uint32_t bytes = 0;

  bool counts_down() const { return step.literal < 0; }
};

std::optional<Counter> find_counter(const Registers& registers, const Invariants& invariants, LoopId loop);

// Something that ends a loop by itself. `while (i < n && x < 4)` has two, whether it has two exits or one.
struct ExitTest {
  RegisterId outcome = kNoRegister;
  Position reader;
  std::optional<Counter> counter;  // Its `exit` may depend on more than its comparison.
};
std::vector<ExitTest> find_exit_tests(const Registers& registers, const Invariants& invariants, LoopId loop);

// About how many trips the loop makes at most, if that can be told. Fit only for judging what is short.
std::optional<uint64_t> most_trips(const Registers& registers, LoopId loop, const Counter& counter);
// The same for `for (i = threadIdx.x; i < n; i += blockDim.x) tile[i] = ...`, which can't run past the end of
// shared memory. It takes the CTA to have at least 64 threads.
std::optional<uint64_t> trips_through_shared_memory(const Registers& registers, LoopId loop,
                                                    const Counter& counter);

}  // namespace hkc::ptx
