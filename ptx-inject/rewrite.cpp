#include "ptx-inject/rewrite.h"

#include "ptx-inject/ir/routine.h"
#include "ptx-inject/parse/printer.h"
#include "ptx-inject/pipeline.h"

namespace hkc::ptx {
namespace {

// Whatever goes wrong, the kernel can still run as it is.
Variants rewrite_or_fall_back(const Module& module, const Function& kernel, const RewriteOptions& options,
                              const std::string& suffix, Module* output) {
  Variants variants{.plan = {.kernel = kernel.name, .loops = true, .parameters = lay_out_parameters(kernel)}};
  const Status status = attempt([&] { run_passes(module, kernel, options, suffix, variants, output); });
  if (!status) {
    variants.plan.freeze = Freeze::original;
    variants.plan.is_partial = false;
    variants.plan.reason = status.error().message();
  }
  if (variants.plan.freeze == Freeze::original) return {.plan = std::move(variants.plan)};
  return variants;
}

bool is_defined_kernel(const Function& function) { return function.is_kernel && function.defined; }

const Function& find_kernel(const Module& module, const std::string& name) {
  const Function* kernel = module.find_function(name);
  if (!kernel || !is_defined_kernel(*kernel)) fail(error("the PTX has no kernel {}", name));
  return *kernel;
}

}  // namespace

Result<FreezePlan> plan_kernel(const Module& module, const std::string& kernel,
                               const RewriteOptions& options) {
  return attempt(
      [&] { return rewrite_or_fall_back(module, find_kernel(module, kernel), options, "", nullptr).plan; });
}

Result<Variants> rewrite_kernel(const Module& module, const std::string& kernel,
                                const RewriteOptions& options) {
  return attempt([&] {
    Module output = empty_module_like(module);
    Variants variants = rewrite_or_fall_back(module, find_kernel(module, kernel), options, "", &output);
    if (variants.plan.freeze != Freeze::original) variants.ptx = print(output);
    return variants;
  });
}

std::string ModuleRewriter::header() const { return print(empty_module_like(module_)); }

std::string ModuleRewriter::variants_of(const std::string& kernel) {
  Module output = empty_module_like(module_);
  const Variants variants = rewrite_or_fall_back(module_, find_kernel(module_, kernel), options_,
                                                 fmt::format("_hkc_{}", count_++), &output);
  if (variants.plan.freeze == Freeze::original) return "";
  const auto is_repeated = [&](const auto& symbol) { return !declared_.insert(symbol.name).second; };
  std::erase_if(output.variables, is_repeated);
  std::erase_if(output.functions, [&](const Function& each) { return !each.defined && is_repeated(each); });
  return print(output).substr(header().size());
}

}  // namespace hkc::ptx
