// Machine code (SASS), as nvdisasm lists it.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace hkc::test {

struct MachineInstruction {
  std::string text;    // "@!P0 BRA.DIV UR4, `(.L_x_7)"
  std::string opcode;  // "BRA"
  unsigned mark = 0;   // That of the PTX statement that it came from; 0 if that had none.
  bool starts_function = false;
  std::vector<size_t> targets;  // The indices of the instructions that it names.

  bool has(const char* part) const { return text.find(part) != std::string::npos; }
};

// A kernel, followed by the functions that it calls.
using MachineCode = std::vector<MachineInstruction>;

// The line that stands for no mark. Any other line is a mark.
inline constexpr unsigned kUnmarkedLine = 1;

// Reads the output of `nvdisasm --print-code --print-line-info`, by kernel.
std::map<std::string, MachineCode> read_listing(const std::string& listing);

}  // namespace hkc::test
