#include "ptx-inject/verdict.h"

#include <algorithm>
#include <cstdlib>

namespace hkc::ptx {
namespace {

// The special register or the opcode that gives `instruction` its traits.
std::string culprit(const Instruction& instruction) {
  if (instruction.is("bar") || (instruction.is("barrier") && !instruction.has("cluster")))
    return "named barriers";
  std::string name = instruction.mnemonic();
  for_each_operand(instruction, [&](const Operand& operand) {
    if (operand.kind == Operand::Kind::special) name = operand.name;
  });
  return fmt::format("{} (PTX line {})", name, instruction.line);
}

void judge_instructions(const Routine& routine, Verdict& verdict) {
  if (!(routine.traits & (kWholeGrid | kUnsaveable))) return;
  for_each_instruction(routine, [&](const Instruction& instruction) {
    if (instruction.any(kWholeGrid))
      verdict.limit(Freeze::drain, "uses " + culprit(instruction) + ", which may tie its CTAs to one launch");
    if (instruction.any(kUnsaveable))
      verdict.limit(Freeze::cta, "uses " + culprit(instruction) + ", whose state cannot be saved");
  });
}

}  // namespace

void Verdict::limit(Freeze to, std::string why) {
  if (to > freeze) *this = {to, std::move(why)};
}

bool targets_volta(const Module& module) {
  const size_t digits = std::min(module.target.find_first_of("0123456789"), module.target.size());
  return std::strtoul(module.target.c_str() + digits, nullptr, 10) >= 70;
}

Verdict judge_wait(Wait wait) {
  if (wait.whom == Wait::For::other_cta)
    return {Freeze::drain, fmt::format("a loop may wait for another CTA (PTX line {})", wait.line)};
  if (wait.whom == Wait::For::own_cta)
    return {Freeze::cta, fmt::format("a loop may wait for another thread (PTX line {})", wait.line)};
  return {};
}

Verdict judge(const Module& module, const Program& program) {
  Verdict verdict;
  for (const char* directive : {"explicitcluster", "reqnctapercluster", "blocksareclusters"})
    if (program.kernel.head.directive(directive)) verdict.limit(Freeze::drain, "runs in clusters");
  for_each_routine(program, [&](const Routine& routine) { judge_instructions(routine, verdict); });
  if (!targets_volta(module))
    verdict.limit(Freeze::cta, fmt::format("its PTX is for {}; build it for sm_70 or later", module.target));
  return verdict;
}

}  // namespace hkc::ptx
