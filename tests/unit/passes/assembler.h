// What ptxas makes of a module.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ptx-inject/parse/ast.h"

namespace hkc::test {

struct Assembled {
  unsigned registers = 0;
  unsigned spilled_bytes = 0;
  unsigned frame_bytes = 0;
  // For each instruction that tag_arithmetic marked, the kinds of SASS arithmetic that it became.
  std::map<unsigned, std::set<std::string>> arithmetic;
};

// The kind of floating-point product or sum in a line of SASS, such as " FFMA"; null if it has none.
const char* arithmetic_in(const std::string& line);

// Marks each product and sum that ptxas is free to fuse, in a way that survives rewriting.
void tag_arithmetic(ptx::Module& module);

// The tags of the instructions that became other kinds of arithmetic; empty if there are none.
std::string fused_otherwise(const Assembled& variant, const Assembled& original);

// Whether nvdisasm is installed, without which Assembled::arithmetic stays empty.
bool can_disassemble();

// By kernel. Fails with ptxas's complaint.
std::map<std::string, Assembled> assemble(const std::string& ptx, const std::string& target,
                                          const std::vector<std::string>& flags = {});

}  // namespace hkc::test
