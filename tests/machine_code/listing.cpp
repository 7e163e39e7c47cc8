#include "tests/machine_code/listing.h"

#include <sstream>
#include <utility>

namespace hkc::test {
namespace {

// From "  /*00e0*/   @!P0 BRA `(.L_x_0) ;".
MachineInstruction read_instruction(const std::string& line) {
  const size_t start = line.find_first_not_of(' ', line.find("*/") + 2);
  MachineInstruction instruction{.text = line.substr(start, line.rfind(';') - start)};
  const std::string& text = instruction.text;
  const size_t opcode = text.starts_with('@') ? text.find(' ') + 1 : 0;
  instruction.opcode = text.substr(opcode, text.find_first_of(". ", opcode) - opcode);
  return instruction;
}

// Labels are numbered across the whole listing, and each is local to its kernel.
void resolve_labels(MachineCode& code, const std::map<std::string, size_t>& labels) {
  for (MachineInstruction& instruction : code) {
    const std::string& text = instruction.text;
    for (size_t at = text.find(".L_"); at != std::string::npos; at = text.find(".L_", at + 1)) {
      const auto found = labels.find(text.substr(at, text.find_first_of("),\"", at) - at));
      if (found != labels.end() && found->second < code.size()) instruction.targets.push_back(found->second);
    }
  }
}

}  // namespace

std::map<std::string, MachineCode> read_listing(const std::string& listing) {
  std::map<std::string, MachineCode> kernels;
  std::map<std::string, size_t> labels;
  MachineCode* code = nullptr;
  unsigned source_line = kUnmarkedLine;
  bool starts_function = false;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".text.")) code = &kernels[line.substr(6, line.size() - 7)];
    if (!code) continue;
    if (line.starts_with(".text.") || line.starts_with('$')) {
      starts_function = true;
      source_line = kUnmarkedLine;  // ptxas's own subroutines have no lines.
    } else if (line.starts_with(".L_")) {
      labels[line.substr(0, line.find(':'))] = code->size();
    } else if (line.starts_with("        /*") && line.ends_with(';')) {
      MachineInstruction& instruction = code->emplace_back(read_instruction(line));
      instruction.mark = source_line == kUnmarkedLine ? 0 : source_line;
      instruction.starts_function = std::exchange(starts_function, false);
    } else if (line.find("//## File") != std::string::npos) {
      source_line = std::stoul(line.substr(line.find(", line ") + 7));
    }
  }
  for (auto& [name, kernel] : kernels) resolve_labels(kernel, labels);
  return kernels;
}

}  // namespace hkc::test
