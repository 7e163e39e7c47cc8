// Which registers hold addresses in shared, local, constant or parameter memory. Those windows move from one
// launch to the next, so such an address can be saved only as an offset from the variable that it came from.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ptx-inject/analysis/values/registers.h"

namespace hkc::ptx {

struct Origin {
  enum class Kind : uint8_t {
    unset,
    plain,    // The same in any launch.
    pointer,  // The address of `variable`, plus something plain.
    unknown,  // Depends on such an address in some other way.
  };

  Kind kind = Kind::unset;
  bool generic = false;
  const Variable* variable = nullptr;

  bool operator==(const Origin&) const = default;
};

using Alignments = std::map<std::string, uint32_t>;  // In bytes, by the name of a variable.

// Refers to the variables of `program`.
class Pointers {
 public:
  Pointers(const Program& program, const Registers& registers);

  Origin of(RegisterId reg) const { return origins_[reg]; }

  const Instruction* stored = nullptr;  // One that puts an address where it cannot be followed.
  const Instruction* passed = nullptr;  // One that hands an address to a function of the program.
  // One that relies on where a variable happens to lie: it rounds a shared or local address beyond the
  // variable's alignment, or reaches shared memory by a bare number.
  const Instruction* placed = nullptr;
  // Shared variables whose rounded addresses would be the same bytes in any layout, if they were this
  // aligned.
  Alignments wanted_alignments;
  // What may be the address of a __constant__ variable goes where it may outlast the thread; or it goes to
  // local memory or through a call, and could get there by any store of 64 bits.
  bool stores_constant = false;
  bool lends_constant = false;
  bool stores_wide = false;
  // The spaces in which some pointer may come from either of two variables. An offset is then right only if
  // all variables of the space move together.
  std::set<Space> mixed;

 private:
  Origin of(const Operand& operand);
  Origin meet(Origin a, Origin b);
  Origin result_of(const Instruction& instruction);
  Origin masked(const Instruction& instruction, Origin pointer, const Operand& mask);
  void propagate();
  bool is_local_store(const Instruction& store) const;
  bool takes_bare_shared_address(const Instruction& instruction);
  void find_rounded_address();
  void find_escapes();

  const Registers& registers_;
  std::unordered_map<std::string_view, const Variable*> variables_;
  std::vector<Origin> origins_;
};

}  // namespace hkc::ptx
