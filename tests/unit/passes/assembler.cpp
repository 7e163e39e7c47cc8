#include "tests/unit/passes/assembler.h"

#include <cstdio>
#include <filesystem>
#include <sstream>

#include "ptx-inject/analysis/instruction.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

bool scan_number(const std::string& line, const char* format, unsigned& number) {
  return std::sscanf(line.c_str(), format, &number) == 1;
}

constexpr std::chrono::seconds kPatienceWithPtxas{3000};
constexpr unsigned kUntagged = 1;

ptx::Statement tag(unsigned number) {
  return {.kind = ptx::Statement::Kind::pragma, .name = fmt::format("\"tag {}\"", number)};
}

std::string disassembler() {
  const std::string beside_ptxas = toolkit("bin/nvdisasm");
  return std::filesystem::exists(beside_ptxas) ? beside_ptxas : "nvdisasm";
}

Outcome must_run(const std::vector<std::string>& argv) {
  Outcome outcome = run({argv}, kPatienceWithPtxas);
  if (outcome.status != 0) fail(error("{} failed: {}", argv[0], outcome.err.substr(0, 2000)));
  return outcome;
}

// Tags become line numbers, which ptxas carries through to the SASS. Empty if there are none.
std::string with_tags_as_lines(const std::string& ptx) {
  std::istringstream lines(ptx);
  std::string text;
  bool any = false;
  for (std::string line; std::getline(lines, line);) {
    unsigned number = 0;
    const bool is_tag = scan_number(line, " .pragma \"tag %u", number);
    text += is_tag ? fmt::format(".loc 1 {} 0\n", number) : line + "\n";
    any |= is_tag;
  }
  return any ? text + ".file 1 \"tags\"\n" : "";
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

void read_arithmetic(const std::string& sass, std::map<std::string, Assembled>& kernels) {
  std::istringstream lines(sass);
  auto kernel = kernels.end();
  unsigned number = kUntagged;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".text.")) kernel = kernels.find(line.substr(6, line.size() - 7));
    if (line.starts_with("$")) number = kUntagged;  // ptxas's own subroutines have no lines.
    scan_number(line, " //## File \"tags\", line %u", number);
    if (kernel == kernels.end() || number == kUntagged) continue;
    if (const char* kind = arithmetic_in(line)) kernel->second.arithmetic[number].insert(kind);
  }
}

}  // namespace

// To use both pipes, ptxas writes some half-precision sums as x * 1 + y, and some products as x * y - 0.
// It also loads constants as -0 * 0 + c, under the line of whatever came before.
const char* arithmetic_in(const std::string& line) {
  const auto has = [&](const char* part) { return line.find(part) != std::string::npos; };
  if (has(" HFMA2") && has(", -RZ, RZ, ")) return nullptr;
  if (has(" HFMA2")) return has(", 1, 1, ") ? " HADD2" : has(", -RZ") ? " HMUL2" : " HFMA2";
  for (const char* opcode : {" FMUL", " FADD", " FFMA", " DMUL", " DADD", " DFMA", " HMUL2", " HADD2"})
    if (has(opcode)) return opcode;
  return nullptr;
}

void tag_arithmetic(ptx::Module& module) {
  unsigned number = kUntagged;
  for (ptx::Function& function : module.functions) {
    if (!function.defined) continue;
    for (ptx::Statement& statement : std::exchange(function.body, {tag(kUntagged)})) {
      const bool may_fuse = ptx::is_contractible(statement, "mul") ||
                            ptx::is_contractible(statement, "add") || ptx::is_contractible(statement, "sub");
      if (may_fuse) function.body.push_back(tag(++number));
      function.body.push_back(std::move(statement));
      if (may_fuse) function.body.push_back(tag(kUntagged));
    }
  }
}

// Of two instructions that compute the same, ptxas keeps either, so one that is missing from a kernel shows
// nothing; a product that is fused shows in its sum.
std::string fused_otherwise(const Assembled& variant, const Assembled& original) {
  std::string tags;
  for (const auto& [tag, kinds] : original.arithmetic) {
    const auto found = variant.arithmetic.find(tag);
    if (found != variant.arithmetic.end() && found->second != kinds) tags += fmt::format("{} ", tag);
  }
  return variant.arithmetic.empty() == original.arithmetic.empty() ? tags : "all";
}

bool can_disassemble() {
  static const bool found = static_cast<bool>(attempt([] { must_run({disassembler(), "--version"}); }));
  return found;
}

std::map<std::string, Assembled> assemble(const std::string& ptx, const std::string& target,
                                          const std::vector<std::string>& flags) {
  const TempDir folder;
  const std::string tagged = with_tags_as_lines(ptx);
  write_file(folder / "in.ptx", tagged.empty() ? ptx : tagged).value();
  std::vector<std::string> argv{toolkit("bin/ptxas"), "-v", "-arch",       target,
                                folder / "in.ptx",    "-o", folder / "out"};
  argv.insert(argv.end(), flags.begin(), flags.end());
  if (!tagged.empty()) argv.emplace_back("-lineinfo");
  std::map<std::string, Assembled> kernels;
  read_resources(must_run(argv).err, kernels);
  if (!tagged.empty() && can_disassemble())
    read_arithmetic(must_run({disassembler(), "--print-code", "--print-line-info", folder / "out"}).out,
                    kernels);
  return kernels;
}

}  // namespace hkc::test
