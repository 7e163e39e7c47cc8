#include "ptx-inject/rewrite.h"

#include <algorithm>
#include <set>

#include "ptx-inject/analysis/values/slice.h"
#include "ptx-inject/parse/printer.h"
#include "ptx-inject/passes/passes.h"

namespace hkc::ptx {
namespace {

// The module that holds the variants of one kernel or of many.
class SideModule {
 public:
  explicit SideModule(const Module& original)
      : module_{.version_major = original.version_major,
                .version_minor = original.version_minor,
                .target = original.target,
                .target_options = original.target_options,
                .pragmas = original.pragmas} {}

  // Each kernel gets its own copies of its callees, which read its own address table.
  void add(Program program, std::vector<Routine> entries, const std::string& suffix) {
    for (auto& [name, variable] : program.variables)
      if (declared_.insert(name).second) module_.variables.push_back(std::move(variable));
    for (const auto& [name, function] : program.system_calls)
      if (declared_.insert(name).second) module_.functions.push_back(*function);
    for (auto& [name, callee] : program.callees) {
      callee.head.name += suffix;
      add(std::move(callee), suffix);
    }
    for (Routine& entry : entries) add(std::move(entry), suffix);
  }

  std::string text() const { return print(module_); }

 private:
  void add(Routine routine, const std::string& suffix) {
    for_each_instruction(routine, [&](Instruction& call) {
      if (suffix.empty() || !call.any(kCall)) return;
      for (Operand& operand : call.operands)
        if (operand.kind == Operand::Kind::symbol && !is_system_call(operand.name)) operand.name += suffix;
    });
    module_.functions.push_back(join_blocks(std::move(routine)));
  }

  Module module_;
  std::set<std::string> declared_;
};

// A kernel that has been analysed, and changed in ways that do not depend on the analysis.
struct Prepared {
  Program program;
  Safepoints safepoints;
  Variants variants;
};

// ptxas contracts nothing in a debug build, and variants are never built as one.
bool contracts(const Module& module, const RewriteOptions& options) {
  return options.fmad && std::ranges::count(module.target_options, "debug") == 0;
}

// In a debug build most loops have calls and keep their bounds in local memory. Whether anything foreign gets
// there shows only once the calls are gone.
Wait find_wait_through_calls(const Program& program, const Registers& registers) {
  const Wait wait = find_wait(program, registers, Suspects::signalling_loops);
  if (wait.whom == Wait::For::nothing || program.callees.empty()) return wait;
  Program flat = program;
  inline_calls(flat, kEveryCall);
  const Flow flow(flat.kernel);
  const Wait remaining = find_wait(flat, Registers(flat.kernel, flow), Suspects::all_loops);
  return remaining.whom == Wait::For::nothing ? remaining : wait;
}

Wait survey_loops(const Program& program, FreezePlan& plan) {
  plan.loops_on_memory = plan.loops;
  if (!plan.loops) return {};
  const Flow flow(program.kernel);
  const Registers registers(program.kernel, flow);
  LoopInputs inputs = find_loop_inputs(program, registers);
  plan.loop_parameters = std::move(inputs.parameters);
  plan.loops_on_memory = inputs.has_others;
  return find_wait_through_calls(program, registers);
}

bool may_store_constant_address(const Program& program) {
  bool stores = false;
  bool lends = false;
  bool stores_wide = false;
  for_each_routine(program, [&](const Routine& routine) {
    const Flow flow(routine);
    const Registers registers(routine, flow);
    const Pointers pointers(program, registers);
    stores_wide |= pointers.stores_wide;
    if (!(routine.traits & kGenericConstant)) return;
    stores |= pointers.stores_constant;
    lends |= pointers.lends_constant;
  });
  return stores || (lends && stores_wide);
}

// A variant's __constant__ variables are copies, which go stale once it has run. Where an address that is
// passed to a function ends up shows only once the calls are gone.
void check_constant_addresses(const Program& program) {
  if (!(program.kernel.traits & kGenericConstant) || !may_store_constant_address(program)) return;
  Program flat = program;
  inline_calls(flat, kEveryCall);
  if (may_store_constant_address(flat)) fail(error("may store the address of a __constant__ variable"));
}

// Callees have no sites, so those that matter are inlined. That stays only if it leads to a site.
Safepoints inline_for_safepoints(Program& program, const RewriteOptions& options, bool waits) {
  const auto choose = [&](Program& candidate) {
    clear_lone_accesses(candidate);
    const Flow flow(candidate.kernel);
    const Registers registers(candidate.kernel, flow);
    Safepoints found = choose_safepoints(candidate, registers, options, waits);
    if (found.needs_alignments.empty()) return found;
    align_variables(candidate, found.needs_alignments);
    return choose_safepoints(candidate, registers, options, waits);
  };
  if (program.callees.empty()) return choose(program);
  Safepoints safepoints;
  for (const Traits wanted : {kHasLoop | kBarrier | kCollective | kNamesShared | kGridPosition, kEveryCall}) {
    Program inlined = program;
    inline_calls(inlined, wanted);
    safepoints = choose(inlined);
    if (!safepoints.sites.empty()) program = std::move(inlined);
    if (!safepoints.needs_inlining) break;
  }
  return safepoints;
}

// Only a kernel can be given a virtual %ctaid, so all that reads it has to be inlined.
void inline_grid_readers(Program& program, Verdict& verdict) {
  inline_calls(program, kGridPosition);
  for (const auto& [name, callee] : program.callees)
    if (callee.traits & kGridPosition)
      verdict.limit(Freeze::drain,
                    fmt::format("{} reads blockIdx or gridDim and cannot be inlined", demangle(name)));
}

// A kernel that waits freezes in flight only if it has safepoints; `fallback` is what it gets otherwise.
Verdict allow_for(Verdict fallback, Verdict verdict, const Safepoints& safepoints) {
  if (!safepoints.sites.empty())
    return {Freeze::inflight, fmt::format("{}, though {}", verdict.reason, fallback.reason)};
  if (!safepoints.reason.empty()) fallback.reason += "; " + safepoints.reason;
  fallback.limit(verdict.freeze, std::move(verdict.reason));
  return fallback;
}

void prepare(const Module& module, const Function& kernel, const RewriteOptions& options,
             const std::string& suffix, Prepared& prepared) {
  auto& [program, safepoints, variants] = prepared;
  program = gather_program(module, kernel);
  variants.plan.loops = program.kernel.traits & kHasLoop;
  if (program.tie) fail(*program.tie);
  check_constant_addresses(program);
  const Wait wait = survey_loops(program, variants.plan);
  Verdict verdict = judge(module, program);
  verdict.limit(options.best, "the settings allow no more");
  if (!variants.plan.loops) verdict.limit(Freeze::cta, "has no loop, so its CTAs are short");
  if (!contracts(module, options)) pin_rounding(program);
  redirect_globals(program, "__hkc_addresses" + suffix, variants);
  const bool waits = wait.whom != Wait::For::nothing;
  // The driver names the block of a failed assert by its real position, which a kernel that waits can't keep.
  const bool asserts = program.system_calls.contains("__assertfail");
  if (waits && asserts) verdict.limit(Freeze::cta, "it may also fail an assert");
  if (verdict.freeze == Freeze::inflight && (!waits || options.tier_p)) {
    safepoints = inline_for_safepoints(program, options, waits);
    verdict = {safepoints.sites.empty() ? Freeze::cta : Freeze::inflight, safepoints.reason};
  }
  if (waits) verdict = allow_for(judge_wait(wait), std::move(verdict), safepoints);
  variants.plan.waits = waits && verdict.freeze == Freeze::inflight;
  if (verdict.freeze == Freeze::cta && !asserts) inline_grid_readers(program, verdict);
  variants.resumes_on_original_grid = asserts && verdict.freeze <= Freeze::cta;
  add_parameters(module, program.kernel, variants);
  variants.plan.freeze = verdict.freeze;
  variants.plan.reason = verdict.reason;
}

Items items_of(const Variants& variants) {
  if (variants.plan.waits) return Items::in_order_of_start;
  return variants.resumes_on_original_grid ? Items::by_original_id : Items::by_position;
}

uint64_t declared_local_bytes(const Function& function) {
  uint64_t bytes = 0;
  for (const Variable& variable : function.variables)
    if (variable.space == Space::local) bytes += round_up(variable.size(), variable.alignment());
  return bytes;
}

void build(const Module& module, Prepared& prepared, const RewriteOptions& options, const std::string& suffix,
           SideModule& side, uint64_t own_local_bytes) {
  auto& [program, safepoints, variants] = prepared;
  const bool leaves_records = variants.plan.freeze != Freeze::drain;
  std::optional<Slot> slot;
  if (variants.plan.freeze == Freeze::inflight) {
    slot.emplace(program, safepoints);
    variants.slot_fixed_bytes = slot->fixed_bytes();
    variants.slot_bytes_per_thread = slot->bytes_per_thread();
    copy_gathering_loops(program.kernel, safepoints);
    insert_polls(program.kernel, safepoints);
    insert_gatherings(program.kernel, safepoints, *slot);
    lead_through_joins(program.kernel, safepoints, *slot);
    insert_saves(program.kernel, safepoints, *slot);
  }

  std::vector<Routine> entries;
  entries.push_back(std::move(program.kernel));
  entries[0].head.linkage = Linkage::visible;
  entries[0].head.name = variants.run = variants.plan.kernel + "_hkc_run";
  if (leaves_records) {
    Routine resume = entries[0];
    resume.head.name = variants.resume = variants.plan.kernel + "_hkc_resume";
    if (slot) insert_restores(resume, safepoints, *slot);
    if (!variants.resumes_on_original_grid) virtualize_grid(resume);
    cap_registers(resume, options.max_registers);
    entries.push_back(std::move(resume));
  }
  if (options.cap_run_variant) cap_registers(entries[0], options.max_registers);
  for (const Space space : safepoints.mixed) merge_variables(program, entries, space);
  const Declining declining = leaves_records ? Declining::any : Declining::none;
  insert_gates(entries[0], declining, targets_volta(module));
  if (leaves_records) {
    insert_gates(entries[1], variants.plan.waits ? Declining::unseated : declining, targets_volta(module));
    find_items(entries[1], items_of(variants));
  }
  variants.added_local_bytes =
      std::max(declared_local_bytes(entries[0].head), own_local_bytes) - own_local_bytes;
  side.add(std::move(program), std::move(entries), suffix);
}

// Whatever goes wrong, the kernel can still run as it is. With no `side`, this only plans.
Variants rewrite(const Module& module, const Function& kernel, const RewriteOptions& options,
                 const std::string& suffix, SideModule* side) {
  Prepared prepared;
  FreezePlan& plan = prepared.variants.plan;
  plan = {.kernel = kernel.name, .loops = true, .parameters = lay_out_parameters(kernel)};
  const Status status = attempt([&] {
    prepare(module, kernel, options, suffix, prepared);
    if (side && plan.freeze != Freeze::original)
      build(module, prepared, options, suffix, *side, declared_local_bytes(kernel));
  });
  if (!status) {
    plan.freeze = Freeze::original;
    plan.reason = status.error().message();
  }
  return plan.freeze == Freeze::original ? Variants{.plan = plan} : std::move(prepared.variants);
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
  return attempt([&] { return rewrite(module, find_kernel(module, kernel), options, "", nullptr).plan; });
}

Result<Variants> rewrite_kernel(const Module& module, const std::string& kernel,
                                const RewriteOptions& options) {
  return attempt([&] {
    SideModule side(module);
    Variants variants = rewrite(module, find_kernel(module, kernel), options, "", &side);
    if (variants.plan.freeze != Freeze::original) variants.ptx = side.text();
    return variants;
  });
}

Result<std::string> rewrite_module(const Module& module, const RewriteOptions& options) {
  return attempt([&] {
    SideModule side(module);
    size_t count = 0;
    for (const Function& function : module.functions)
      if (is_defined_kernel(function))
        rewrite(module, function, options, fmt::format("_hkc_{}", count++), &side);
    return side.text();
  });
}

}  // namespace hkc::ptx
