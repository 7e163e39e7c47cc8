#include "ptx-inject/unknown_options.h"

#include "ptx-inject/analysis/values/products.h"
#include "ptx-inject/passes/passes.h"
#include "ptx-inject/rewrite.h"

namespace hkc::ptx {
namespace {

bool is_fusable_product(const Instruction& instruction) {
  return is_contractible(instruction, "mul") || ends_in_product(instruction);
}

bool is_fusable_sum(const Instruction& instruction) {
  return is_contractible(instruction, "add") || is_contractible(instruction, "sub");
}

// Errs on the safe side: ptxas may fold a selection or an operation on bits away.
bool may_hand_on_product(const Instruction& instruction) {
  return passes_on(instruction) || instruction.is("selp") ||
         (instruction.any(kPure) && !is_floating(instruction));
}

// ptxas may inline a function or keep a local variable in a register, and so find the product again.
bool may_hide_product(const Instruction& instruction) {
  if (instruction.any(kCall)) return true;
  return instruction.is("st") && instruction.space() != Space::global && instruction.space() != Space::shared;
}

struct Fates {
  bool is_added = false;
  bool is_hidden = false;
};

Fates fates_of_products(const Routine& routine) {
  std::vector<bool> is_product(routine.head.registers.size());
  Fates fates;
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for_each_instruction(routine, [&](const Instruction& instruction) {
      bool reads_product = false;
      for_each_input(instruction, [&](RegisterId reg) { reads_product |= is_product[reg]; });
      fates.is_added |= reads_product && is_fusable_sum(instruction);
      fates.is_hidden |= reads_product && may_hide_product(instruction);
      if (!is_fusable_product(instruction) && !(reads_product && may_hand_on_product(instruction))) return;
      for_each_result(instruction, [&](RegisterId reg) {
        has_grown |= !is_product[reg];
        is_product[reg] = true;
      });
    });
  }
  for (const Variable& result : routine.head.results)
    fates.is_hidden |= result.reg != kNoRegister && is_product[result.reg];
  return fates;
}

bool may_fuse(const Program& program) {
  Fates all;
  bool has_sum = false;
  for_each_routine(program, [&](const Routine& routine) {
    const Fates fates = fates_of_products(routine);
    all = {all.is_added || fates.is_added, all.is_hidden || fates.is_hidden};
    for_each_instruction(routine, [&](const Instruction& each) { has_sum |= is_fusable_sum(each); });
  });
  return all.is_added || (all.is_hidden && has_sum);
}

}  // namespace

Status check_options_do_not_matter(const Module& module, const std::string& kernel,
                                   const RewriteOptions& options) {
  return attempt([&] {
    RewriteOptions at_best = options;
    at_best.best = Freeze::inflight;
    const FreezePlan plan = plan_kernel(module, kernel, at_best).value();
    if (plan.freeze == Freeze::original) return;  // It gets no variants, for a reason of its own.
    const auto refuse = [](std::string_view why) {
      fail(error("its cubin does not record ptxas's options, and {}", why)
               .advise("compile it with CUDA 13 or later"));
    };
    if (plan.waits || plan.freeze == Freeze::drain) refuse("its CTAs may count on a cache mode");
    if (may_fuse(extract_kernel(module, *module.find_function(kernel))))
      refuse("--fmad could change its rounding");
  });
}

}  // namespace hkc::ptx
