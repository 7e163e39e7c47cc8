#include "tests/machine_code/specimens.h"

#include "ptx-inject/analysis/threads/uniformity.h"
#include "ptx-inject/analysis/values/counters.h"
#include "ptx-inject/choice.h"
#include "ptx-inject/fatbin/options.h"
#include "ptx-inject/parse/parser.h"
#include "ptx-inject/parse/printer.h"
#include "ptx-inject/passes/passes.h"
#include "src/base/hash.h"

namespace hkc::test {
namespace {

bool is_kernel(const ptx::Function& function) { return function.is_kernel && function.defined; }

ptx::Module isolate(const ptx::Module& whole, const ptx::Function& kernel) {
  ptx::Module module{.version_major = whole.version_major,
                     .version_minor = whole.version_minor,
                     .target = whole.target,
                     .target_options = whole.target_options,
                     .variables = whole.variables,
                     .aliases = whole.aliases};
  for (const ptx::Function& function : whole.functions) {
    if (function.is_kernel && &function != &kernel) continue;
    ptx::Function& copy = module.functions.emplace_back(function);
    if (!copy.is_kernel && copy.defined)
      copy.linkage = ptx::Linkage::internal;  // Dropped unless it is called.
  }
  return module;
}

unsigned multiprocessor_threads(const std::string& target) {
  return target.starts_with("sm_80") || target.starts_with("sm_90") || target.starts_with("sm_10") ? 2048
                                                                                                   : 1536;
}

ptx::Footprint footprint_of(const Assembled& kernel) { return {kernel.registers, kernel.frame_bytes}; }

}  // namespace

std::vector<Specimen> specimens_in(const std::string& source, const std::string& ptx) {
  const ptx::Module module = ptx::parse(ptx).value();
  std::vector<Specimen> specimens;
  for (const ptx::Function& kernel : module.functions)
    if (is_kernel(kernel)) specimens.push_back({source, kernel.name, "", isolate(module, kernel)});
  return specimens;
}

std::vector<Specimen> draw_specimens(const std::vector<CorpusModule>& modules, size_t count,
                                     size_t most_statements) {
  std::map<uint64_t, Specimen> drawn;
  for (const CorpusModule& source : modules) {
    const ptx::Module module = ptx::parse(source.text()).value();
    for (const ptx::Function& kernel : module.functions) {
      const uint64_t key = hash_bytes(kernel.name + module.target).low;
      if (!is_kernel(kernel) || kernel.body.size() > most_statements || drawn.contains(key) ||
          (drawn.size() == count && key > drawn.rbegin()->first) ||
          ptx::plan_kernel(module, kernel.name, {.best = ptx::Freeze::drain})->freeze ==
              ptx::Freeze::original)
        continue;
      drawn[key] = {source.name, kernel.name, source.entry.options, isolate(module, kernel)};
      if (drawn.size() > count) drawn.erase(std::prev(drawn.end()));
    }
  }
  std::vector<Specimen> specimens;
  specimens.reserve(drawn.size());
  for (auto& [key, specimen] : drawn) specimens.push_back(std::move(specimen));
  return specimens;
}

LoopKinds classify_loops(const Specimen& specimen) {
  constexpr uint64_t kFewTrips = 8;
  ptx::Program program =
      ptx::extract_kernel(specimen.module, *specimen.module.find_function(specimen.kernel));
  if (program.unsupported) return {};
  ptx::separate_nested_loops(program);
  const ptx::Routine& kernel = program.kernel;
  const ptx::Flow flow(kernel);
  const ptx::Registers registers(kernel, flow);
  const ptx::Invariants invariants(registers);
  std::vector<bool> headers(kernel.blocks.size());
  for (const ptx::Loop& loop : flow.loops) headers[loop.header] = true;
  const ptx::Uniformity uniformity(program, registers, headers);
  LoopKinds kinds;
  ptx::for_each_instruction(kernel, [&](const ptx::Instruction& instruction) {
    ptx::for_each_result(instruction, [&](ptx::RegisterId reg) {
      if (uniformity.is_uniform(reg)) kinds.uniform_results.insert(instruction.mark);
    });
  });
  for (ptx::LoopId loop = 0; loop < flow.loops.size(); ++loop) {
    const ptx::Loop& shape = flow.loops[loop];
    const std::optional<ptx::Counter> counter = ptx::find_counter(registers, invariants, loop);
    const std::optional<uint64_t> trips = counter ? ptx::most_trips(registers, loop, *counter) : std::nullopt;
    const bool is_uniform = std::ranges::all_of(shape.exits, [&](ptx::BlockId exit) {
      return flow.once_a_trip(loop, exit) && uniformity.is_uniform(kernel.blocks[exit].selector());
    });
    for (const ptx::BlockId block : shape.blocks) {
      if (flow.loop_of[block] != loop) continue;
      for (const ptx::Instruction& instruction : kernel.blocks[block].code) {
        if (trips && *trips <= kFewTrips) kinds.brief.insert(instruction.mark);
        if (is_uniform) kinds.uniform.insert(instruction.mark);
      }
    }
  }
  return kinds;
}

// This ptxas starts at sm_75.
Builds::Builds(const Specimen& specimen)
    : specimen_(specimen), target_(specimen.module.target == "sm_70" ? "sm_75" : specimen.module.target) {
  const ptx::AssemblerOptions assembler =
      ptx::parse_options(specimen.options, ptx::UnknownOptions::skip).value();
  std::vector<std::string> flags{assembler.fmad ? "--fmad=true" : "--fmad=false"};
  if (assembler.max_registers) flags.push_back(fmt::format("--maxrregcount={}", assembler.max_registers));
  original_ = assemble(ptx::print(specimen.module), target_, flags).at(specimen.kernel);
  options_ = {.fmad = assembler.fmad,
              .max_registers = ptx::register_cap(original_.registers, multiprocessor_threads(target_))};
}

ChosenVariants Builds::choose(bool tier_p) {
  options_.tier_p = tier_p;
  const ptx::Variants offered = ptx::rewrite_kernel(specimen_.module, specimen_.kernel, options_).value();
  if (offered.plan.freeze != ptx::Freeze::original) assembled(offered.ptx);
  const auto kernel_of = [&](const ptx::Variants& variants, const std::string& name) {
    return name.empty() ? Assembled{} : assembled(variants.ptx).at(name);
  };
  const ptx::Variants chosen =
      ptx::choose_variants(specimen_.module, specimen_.kernel, options_, footprint_of(original_),
                           [&](const ptx::Variants& variants) {
                             return ptx::Footprints{footprint_of(kernel_of(variants, variants.run)),
                                                    footprint_of(kernel_of(variants, variants.resume))};
                           });
  return {offered.plan, chosen.plan, kernel_of(chosen, chosen.run), kernel_of(chosen, chosen.resume)};
}

const std::map<std::string, Assembled>& Builds::assembled(const std::string& ptx) {
  if (!by_text_.contains(ptx)) by_text_.emplace(ptx, assemble(ptx, target_));
  return by_text_.at(ptx);
}

}  // namespace hkc::test
