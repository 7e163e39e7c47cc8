// What the analyses need to know about one instruction.
#pragma once

#include <cstdint>
#include <string_view>

#include "ptx-inject/parse/ast.h"

namespace hkc::ptx {

using Traits = uint32_t;

enum Trait : Traits {
  kPure = 1 << 0,           // Its results depend on its operands alone.
  kNoResult = 1 << 1,       // Its first operand is read, even if it is a register.
  kLoads = 1 << 2,          // Reads memory that may change while the kernel runs.
  kSignals = 1 << 3,        // Can take part in a wait for another CTA: an atomic, a fence, a sleep, ...
  kSignalsInCta = 1 << 4,   // The same, but confined to shared memory.
  kBarrier = 1 << 5,        // Barrier 0, for all threads of the CTA.
  kAligned = 1 << 6,        // A kBarrier that all threads execute at the same instruction.
  kCollective = 1 << 7,     // Waits for other lanes of its warp, or counts on their being in step.
  kMatrix = 1 << 8,         // mma and its kin.
  kAsyncCopy = 1 << 9,      // Plain cp.async.
  kUnsaveable = 1 << 10,    // Uses state that a slot cannot hold.
  kWholeGrid = 1 << 11,     // Ties its CTA to the others of this very launch; or it is unknown.
  kGridPosition = 1 << 12,  // Reads %ctaid or %nctaid.
  kCall = 1 << 13,
  kGenericConstant = 1 << 14,  // cvta.const
  kExits = 1 << 15,            // `exit`, which ends its thread from within any function.
  kClock = 1 << 16,            // Reads its multiprocessor's cycle counter.
  kTimer = 1 << 17,            // Reads %globaltimer, the time of day.
  kGridWorkspace = 1 << 18,    // Reads the address of a cooperative launch's workspace.
  // These describe whole functions only.
  kHasLoop = 1 << 19,
  kRecursive = 1 << 20,
  kNamesShared = 1 << 21,
};

struct Instruction : Statement {
  explicit Instruction(Statement statement);

  bool any(Traits wanted) const { return (traits & wanted) != 0; }
  bool has_result() const;

  Traits traits = 0;
};

// Calls `visit` with each register that `instruction` may write.
template <class Visit>
void for_each_result(const Instruction& instruction, Visit&& visit) {
  if (!instruction.has_result()) return;
  walk(instruction.operands[0], [&](const Operand& operand) {
    if (operand.reg != kNoRegister) visit(operand.reg);
  });
}

// Calls `visit` with each operand that `instruction` reads, nested ones too.
template <class Visit>
void for_each_source(const Instruction& instruction, Visit&& visit) {
  for (size_t i = instruction.has_result() ? 1 : 0; i < instruction.operands.size(); ++i)
    walk(instruction.operands[i], visit);
}

// Calls `visit` with each register that `instruction` reads, its guard too.
template <class Visit>
void for_each_input(const Instruction& instruction, Visit&& visit) {
  if (instruction.guard) visit(instruction.guard.reg);
  for_each_source(instruction, [&](const Operand& operand) {
    if (operand.reg != kNoRegister) visit(operand.reg);
  });
}

// Whether the operands have the shape that the analyses rely on. The parser does not check that.
bool is_well_formed(const Instruction& instruction);

// Whether `operand` is a symbol, or an address that starts from one.
bool names_symbol(const Operand& operand);
bool is_register(const Operand& operand);  // A whole one, not negated.

// A call's callee and lists. The lists are null if absent.
struct CallParts {
  const Operand* results = nullptr;
  const Operand* callee = nullptr;
  const Operand* arguments = nullptr;
};
CallParts parts_of_call(const Statement& call);

// printf and assert, which the driver supplies. They keep no pointer and wait for nothing.
bool is_system_call(std::string_view function);
// The slow paths of the maths library, whose loops are short.
bool is_math_helper(std::string_view function);

// Whether a special register holds the same for all threads of a CTA; or can be read again after a freeze, in
// place of what a thread read before.
bool is_uniform_special(std::string_view name);
bool is_stable_special(std::string_view name);

bool is_floating(const Statement& statement);
// A floating-point `opcode` with no rounding modifier, which ptxas may contract into an fma.
bool is_contractible(const Statement& statement, std::string_view opcode);
// Spells out the rounding of such an instruction, which forbids that.
void round_to_nearest(Statement& statement);
// Turns an ld.param or st.param into an ld.local or st.local.
void access_as_local(Instruction& access);
// The member mask of a .sync warp collective; null for any other instruction.
const Operand* member_mask(const Instruction& instruction);

}  // namespace hkc::ptx
