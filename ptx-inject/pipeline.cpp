#include "ptx-inject/pipeline.h"

#include <algorithm>

#include "ptx-inject/passes/passes.h"
#include "ptx-inject/verdict.h"

namespace hkc::ptx {
namespace {

uint64_t declared_local_bytes(const Function& function) {
  uint64_t bytes = 0;
  for (const Variable& variable : function.variables)
    if (variable.space == Space::local) bytes += round_up(variable.size(), variable.alignment());
  return bytes;
}

void report_sizes(const Function& original, const Routine& run, const Slot& slot, Variants& variants) {
  const uint64_t own_bytes = declared_local_bytes(original);
  variants.added_local_bytes = std::max(declared_local_bytes(run.head), own_bytes) - own_bytes;
  if (variants.plan.freeze != Freeze::inflight) return;
  variants.slot_fixed_bytes = slot.fixed_bytes();
  variants.slot_bytes_per_thread = slot.bytes_per_thread();
}

}  // namespace

void run_passes(const Module& module, const Function& kernel, const RewriteOptions& options,
                const std::string& suffix, Variants& variants, Module* output) {
  // Make a copy of the kernel that can stand in a module of its own.
  Program program = extract_kernel(module, kernel);
  separate_nested_loops(program);
  const Survey survey = survey_kernel(module, program, options, variants.plan);
  if (!may_contract(module, options)) pin_rounding(program);
  redirect_globals(program, suffix, variants);

  // Bring it into the form that the decision is about.
  Decision decision = decide(program, survey, options, variants);
  inline_calls(program, decision.inlined);
  sink_products(program.kernel, decision.sunk);
  align_variables(program, decision.alignments);
  add_parameters(module, program.kernel, variants);
  if (!output || variants.plan.freeze == Freeze::original) return;

  // Add the safepoints, if it has any.
  Safepoints& safepoints = decision.safepoints;
  const Slot slot(program, safepoints);
  clone_gathering_loops(program.kernel, safepoints);
  insert_polls(program.kernel, safepoints);
  insert_grid_votes(program.kernel, safepoints);
  insert_gatherings(program.kernel, safepoints, slot);
  preserve_reconvergence(program.kernel, safepoints, slot);
  insert_saves(program.kernel, safepoints, slot);

  // Make the two variants of it. Each of these passes puts its code in front of what is there.
  std::vector<Routine> entries = clone_variants(std::move(program.kernel), variants);
  Routine& run = entries.front();
  if (options.cap_run_variant) cap_registers(run, options.max_registers);
  insert_gates(module, run, decision.run_gate);
  if (!variants.resume.empty()) {
    Routine& resume = entries.back();
    cap_registers(resume, options.max_registers);
    insert_restores(resume, safepoints, slot);
    virtualize_clocks(resume, safepoints);
    if (!variants.resumes_on_original_grid) virtualize_grid(resume);
    insert_gates(module, resume, decision.resume_gate);
    assign_work(resume, decision.work_index);
  }

  merge_variables(program, entries, safepoints.mixed);
  report_sizes(kernel, run, slot, variants);
  emit_variants(std::move(program), std::move(entries), suffix, *output);
}

}  // namespace hkc::ptx
