#include "tests/machine_code/assembler.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "ptx-inject/ir/instruction.h"
#include "src/base/hash.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

bool scan_number(const std::string& line, const char* format, unsigned& number) {
  return std::sscanf(line.c_str(), format, &number) == 1;
}

constexpr std::chrono::seconds kPatienceWithPtxas{3000};

// Odd marks are those of the products and sums that ptxas is free to fuse.
bool may_fuse(unsigned mark) { return mark % 2 == 1; }

std::string disassembler() {
  const std::string beside_ptxas = toolkit("bin/nvdisasm");
  return std::filesystem::exists(beside_ptxas) ? beside_ptxas : "nvdisasm";
}

Outcome must_run(const std::vector<std::string>& argv) {
  Outcome outcome = run({argv}, kPatienceWithPtxas);
  if (outcome.status != 0) fail(error("{} failed: {}", argv[0], outcome.err.substr(0, 2000)));
  return outcome;
}

// Marks become line numbers, which ptxas carries through to the SASS. Empty if there are none.
std::string with_marks_as_lines(const std::string& ptx) {
  constexpr const char* kMark = " // mark ";
  if (ptx.find(kMark) == std::string::npos) return "";
  std::istringstream lines(ptx);
  std::string text;
  unsigned last = 0;
  for (std::string line; std::getline(lines, line);) {
    unsigned mark = kUnmarkedLine;
    if (const size_t at = line.find(kMark); at != std::string::npos)
      scan_number(line.substr(at), " // mark %u", mark);
    if (line == "{") last = 0;
    const bool is_instruction =
        line.starts_with('\t') && !line.starts_with("\t.") && !line.starts_with("\t$");
    if (is_instruction && std::exchange(last, mark) != mark) text += fmt::format(".loc 1 {} 0\n", mark);
    text += line + "\n";
  }
  return text + ".file 1 \"marks\"\n";
}

void read_resources(const std::string& log, std::map<std::string, Assembled>& kernels) {
  std::istringstream lines(log);
  Assembled* kernel = nullptr;
  for (std::string line; std::getline(lines, line);) {
    unsigned number = 0;
    if (const size_t quote = line.find('\''); line.find("Compiling entry function") != std::string::npos) {
      kernel = &kernels[line.substr(quote + 1, line.find('\'', quote + 1) - quote - 1)];
    } else if (kernel && scan_number(line, " %*u bytes stack frame, %u", number)) {
      kernel->spilled_bytes += number;
      if (scan_number(line, " %u", number)) kernel->frame_bytes += number;
    } else if (kernel && scan_number(line, "ptxas info : Used %u", number)) {
      std::exchange(kernel, nullptr)->registers = number;
    }
  }
}

// Writes STEM.ptx, STEM.sass if the PTX has marks, and last STEM.log.
void run_tools(const std::string& stem, const std::string& ptx, std::vector<std::string> argv) {
  const std::string marked = can_disassemble() ? with_marks_as_lines(ptx) : "";
  write_file(stem + ".ptx", marked.empty() ? ptx : marked).value();
  argv.insert(argv.end(), {"-v", stem + ".ptx", "-o", stem + ".cubin"});
  if (!marked.empty()) argv.emplace_back("-lineinfo");
  const std::string log = must_run(argv).err;
  const std::string listing =
      marked.empty() ? ""
                     : must_run({disassembler(), "--print-code", "--print-line-info", stem + ".cubin"}).out;
  write_file(stem + ".sass", listing).value();
  write_file(stem + ".log", log).value();
}

}  // namespace

// To use both pipes, ptxas writes some half-precision sums as x * 1 + y, and some products as x * y - 0.
// It also loads constants as -0 * 0 + c, under the line of whatever came before.
const char* arithmetic_in(const std::string& line) {
  const auto has = [&](const char* part) { return line.find(part) != std::string::npos; };
  if (has("HFMA2") && has(", -RZ, RZ, ")) return nullptr;
  if (has("HFMA2")) return has(", 1, 1, ") ? "HADD2" : has(", -RZ") ? "HMUL2" : "HFMA2";
  for (const char* opcode : {"FMUL", "FADD", "FFMA", "DMUL", "DADD", "DFMA", "HMUL2", "HADD2"})
    if (has(opcode)) return opcode;
  return nullptr;
}

void mark_instructions(ptx::Module& module) {
  unsigned count = 0;
  for (ptx::Function& function : module.functions) {
    for (ptx::Statement& statement : function.body) {
      if (!statement.is_instruction()) continue;
      const bool is_free = ptx::is_contractible(statement, "mul") || ptx::is_contractible(statement, "add") ||
                           ptx::is_contractible(statement, "sub");
      statement.mark = 2 * ++count + is_free;
    }
  }
}

// Of two instructions that compute the same, ptxas keeps either, so one that is missing from a kernel shows
// nothing; a product that is fused shows in its sum.
std::string fused_otherwise(const Assembled& variant, const Assembled& original) {
  std::string marks;
  for (const auto& [mark, kinds] : original.arithmetic) {
    const auto found = variant.arithmetic.find(mark);
    if (found != variant.arithmetic.end() && found->second != kinds) marks += fmt::format("{} ", mark);
  }
  return variant.arithmetic.empty() == original.arithmetic.empty() ? marks : "all";
}

bool can_disassemble() {
  static const bool found = static_cast<bool>(attempt([] { must_run({disassembler(), "--version"}); }));
  return found;
}

std::map<std::string, Assembled> assemble(const std::string& ptx, const std::string& target,
                                          const std::vector<std::string>& flags) {
  static const std::string version = must_run({toolkit("bin/ptxas"), "--version"}).out;
  std::vector<std::string> argv{toolkit("bin/ptxas"), "-arch", target};
  argv.insert(argv.end(), flags.begin(), flags.end());
  std::string key = version + ptx;
  for (const std::string& argument : argv) key += " " + argument;
  const TempDir scratch;
  const char* cache = std::getenv("TEST_ASSEMBLY_CACHE");
  const std::string stem = fmt::format("{}/{}", cache ? cache : scratch.path(), hash_bytes(key).hex());
  if (!std::filesystem::exists(stem + ".log")) run_tools(stem, ptx, argv);

  std::map<std::string, Assembled> kernels;
  read_resources(read_file(stem + ".log").value(), kernels);
  std::map<std::string, MachineCode> listed = read_listing(read_file(stem + ".sass").value());
  for (auto& [name, kernel] : kernels) {
    kernel.code = std::move(listed[name]);
    for (const MachineInstruction& instruction : kernel.code) {
      const char* kind = may_fuse(instruction.mark) ? arithmetic_in(instruction.text) : nullptr;
      if (kind) kernel.arithmetic[instruction.mark].insert(kind);
    }
  }
  return kernels;
}

}  // namespace hkc::test
