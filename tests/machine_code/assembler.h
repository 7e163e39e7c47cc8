// What ptxas makes of a module.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ptx-inject/parse/ast.h"
#include "tests/machine_code/listing.h"

namespace hkc::test {

struct Assembled {
  unsigned registers = 0;
  unsigned spilled_bytes = 0;
  unsigned frame_bytes = 0;
  // These are empty unless the module's instructions are marked.
  MachineCode code;
  // For each product and sum that ptxas is free to fuse, by mark, the kinds of arithmetic that it became.
  std::map<unsigned, std::set<std::string>> arithmetic;
};

// The kind of floating-point product or sum in a line of SASS, such as "FFMA"; null if it has none.
const char* arithmetic_in(const std::string& line);

// Gives each instruction a mark of its own, which survives rewriting and changes no code.
void mark_instructions(ptx::Module& module);

// The marks of the instructions that became other kinds of arithmetic; empty if there are none.
std::string fused_otherwise(const Assembled& variant, const Assembled& original);

// Whether nvdisasm is installed, without which no machine code is read.
bool can_disassemble();

// By kernel. Fails with ptxas's complaint. If TEST_ASSEMBLY_CACHE names a folder, each input is kept there
// with ptxas's report and the listing, and is not assembled again.
std::map<std::string, Assembled> assemble(const std::string& ptx, const std::string& target,
                                          const std::vector<std::string>& flags = {});

}  // namespace hkc::test
