#include "ptx-inject/verdict.h"

#include <algorithm>

#include "ptx-inject/analysis/placement/safepoints.h"
#include "ptx-inject/analysis/placement/tiers.h"
#include "ptx-inject/analysis/threads/accesses.h"
#include "ptx-inject/analysis/threads/lockstep.h"
#include "ptx-inject/analysis/values/slice.h"

namespace hkc::ptx {
namespace {

Program with_calls_inlined(Program program, Traits wanted) {
  inline_calls(program, wanted);
  return program;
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
  if ((program.kernel.traits & kGenericConstant) && may_store_constant_address(program) &&
      may_store_constant_address(with_calls_inlined(program, kEveryCall)))
    fail(error("may store the address of a __constant__ variable"));
}

// A function that yields nothing, stores nothing and calls nothing is there to let time pass.
bool only_pauses(const Routine& callee) {
  bool acts = !callee.head.results.empty() || (callee.traits & kCall);
  for_each_instruction(callee, [&](const Instruction& each) { acts |= is_store(each); });
  return !acts;
}

// In a debug build most loops have calls and keep their bounds in local memory, so they look like waits.
// Whether another thread's data can get there shows only once the calls are gone.
Wait find_wait_through_calls(const Program& program, const Registers& registers) {
  const Wait wait = find_wait(program, registers, Suspects::signalling_loops);
  if (wait.whom == Wait::For::nothing || program.callees.empty()) return wait;
  const Program flat = with_calls_inlined(program, kEveryCall);
  const Flow flow(flat.kernel);
  const bool may_pause =
      std::ranges::any_of(program.callees, [](const auto& entry) { return only_pauses(entry.second); });
  const Wait remaining = find_wait(flat, Registers(flat.kernel, flow),
                                   may_pause ? Suspects::all_loops : Suspects::loops_on_local_memory);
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

// The time of day goes on during a freeze, so a time-out would expire. A kernel that only reports it can't
// tell.
bool may_act_on_timer(const Program& program) {
  if (!(program.kernel.traits & kTimer)) return false;
  if (std::ranges::any_of(program.callees, [](const auto& entry) { return entry.second.traits & kTimer; }))
    return true;
  const Flow flow(program.kernel);
  const Registers registers(program.kernel, flow);
  std::vector<Position> effects;  // Through which it could come back, or keep something from happening.
  for (const BlockId block : flow.order) {
    for (Position at{block, 0}; !registers.is_branch(at); ++at.index) {
      const Instruction& each = registers.at(at);
      const bool reports = is_store(each) && each.space() == Space::global && !each.guard;
      if (!each.any(kPure) && !reports) effects.push_back(at);
    }
  }
  return std::ranges::any_of(Slicer(registers).slice(nullptr, flow.order, effects),
                             [](const Instruction* each) { return each->any(kTimer); });
}

Decision try_safepoints(const Program& program, Traits inlined, const RewriteOptions& options, bool waits) {
  Program trial = with_calls_inlined(program, inlined);
  relax_volatile_accesses(trial);
  const Flow flow(trial.kernel);
  Decision decision{.inlined = inlined, .sunk = find_products_fused_across_loops(trial.kernel, flow)};
  sink_products(trial.kernel, decision.sunk);
  const Registers registers(trial.kernel, flow);
  decision.safepoints = choose_safepoints(trial, registers, options, waits);
  if (decision.safepoints.sites.empty() && decision.safepoints.needs_alignments.empty())
    decision.sunk.clear();
  if (decision.safepoints.needs_alignments.empty()) return decision;
  decision.alignments = decision.safepoints.needs_alignments;
  align_variables(trial, decision.alignments);
  decision.safepoints = choose_safepoints(trial, registers, options, waits);
  return decision;
}

// Callees have no safepoints, so those that matter are inlined, or else all of them. Inlining that leads to
// no safepoint is not kept.
Decision find_safepoints(const Program& program, const RewriteOptions& options, bool waits) {
  if (program.callees.empty()) return try_safepoints(program, 0, options, waits);
  constexpr Traits kMatters = kHasLoop | kBarrier | kCollective | kNamesShared | kGridPosition | kClock;
  Decision decision = try_safepoints(program, kMatters, options, waits);
  if (decision.safepoints.needs_inlining) decision = try_safepoints(program, kEveryCall, options, waits);
  if (decision.safepoints.sites.empty()) return {.safepoints = std::move(decision.safepoints)};
  return decision;
}

// A kernel that waits freezes in flight if it has safepoints. Otherwise all whom it waits for must run on.
Verdict allow_for_wait(Wait wait, Verdict verdict, const Safepoints& safepoints) {
  const bool is_other_cta = wait.whom == Wait::For::other_cta;
  Verdict fallback{is_other_cta ? Freeze::drain : Freeze::cta,
                   fmt::format("a loop may wait for another {} (PTX line {})",
                               is_other_cta ? "CTA" : "thread", wait.line)};
  if (!safepoints.sites.empty())
    return {Freeze::inflight, fmt::format("{}, though {}", verdict.reason, fallback.reason)};
  if (!safepoints.reason.empty()) fallback.reason += "; " + safepoints.reason;
  fallback.limit(verdict.freeze, std::move(verdict.reason));
  return fallback;
}

// Only a kernel can be given a virtual %ctaid, so each callee that reads it has to be inlined.
void judge_grid_readers(const Program& program, Verdict& verdict) {
  const Program inlined = with_calls_inlined(program, kGridPosition);
  for (const auto& [name, callee] : inlined.callees)
    if (callee.traits & kGridPosition)
      verdict.limit(Freeze::drain,
                    fmt::format("{} reads blockIdx or gridDim and cannot be inlined", demangle(name)));
}

void choose_gates(const Variants& variants, Decision& decision) {
  if (variants.plan.freeze == Freeze::drain) decision.run_gate = Gate::none_may_decline;
  if (variants.resumes_on_original_grid) decision.work_index = WorkIndex::by_original_id;
  if (!variants.plan.waits) return;
  decision.resume_gate = Gate::late_ones_may_decline;
  decision.work_index = WorkIndex::by_ticket;
}

bool waits_between_grid_barriers(Program program) {
  inline_calls(program, kEveryCall);
  const Flow flow(program.kernel);
  const Registers registers(program.kernel, flow);
  hide_grid_barriers(program.kernel, find_grid_barriers(registers));
  return find_wait(program, registers, Suspects::signalling_loops).whom == Wait::For::other_cta;
}

// A kernel of cooperative groups stops as a whole, or drains. Whatever else its threads wait for, none is
// waiting for that while all are at a grid barrier.
Decision decide_for_whole_grid(const Program& program, const Verdict& best, const RewriteOptions& options,
                               Variants& variants) {
  Decision decision;
  std::string reason = options.tier_u ? best.reason : kRuledOut;
  if (best.freeze == Freeze::inflight && options.tier_u) {
    decision = try_safepoints(program, kEveryCall, options, false);
    reason = decision.safepoints.reason;
  }
  FreezePlan& plan = variants.plan;
  plan.stops_as_grid = variants.resumes_on_original_grid = !decision.safepoints.sites.empty();
  plan.is_partial = decision.safepoints.is_partial;
  plan.spins_between_barriers = plan.stops_as_grid && waits_between_grid_barriers(program);
  plan.freeze = plan.stops_as_grid ? Freeze::inflight : std::max(best.freeze, Freeze::drain);
  plan.reason = plan.stops_as_grid ? reason : "its CTAs cooperate; " + reason;
  if (!plan.stops_as_grid) decision = {};
  decision.run_gate = decision.resume_gate = Gate::none_may_decline;
  decision.work_index = WorkIndex::by_original_id;
  return decision;
}

}  // namespace

void Verdict::limit(Freeze to, std::string why) {
  if (to > freeze) *this = {to, std::move(why)};
}

Survey survey_kernel(const Module& module, const Program& program, const RewriteOptions& options,
                     FreezePlan& plan) {
  plan.loops = program.kernel.traits & kHasLoop;
  if (program.unsupported) fail(*program.unsupported);
  check_constant_addresses(program);
  const Wait wait = survey_loops(program, plan);

  Verdict best;
  for (const char* directive : {"explicitcluster", "reqnctapercluster", "blocksareclusters"})
    if (program.kernel.head.directive(directive)) best.limit(Freeze::drain, "runs in clusters");
  for_each_routine(program, [&](const Routine& routine) { judge_instructions(routine, best); });
  if (may_act_on_timer(program))
    best.limit(Freeze::cta, "acts on %globaltimer, which goes on during a freeze");
  if (!targets_volta(module))
    best.limit(Freeze::cta, fmt::format("its PTX is for {}; build it for sm_70 or later", module.target));
  best.limit(options.best, "the settings allow no more");
  if (!plan.loops) best.limit(Freeze::cta, "has no loop, so its CTAs are short");
  return {std::move(best), wait};
}

// ptxas contracts nothing in a debug build, and variants are never built as one.
bool may_contract(const Module& module, const RewriteOptions& options) {
  return options.fmad && std::ranges::count(module.target_options, "debug") == 0;
}

Decision decide(const Program& program, const Survey& survey, const RewriteOptions& options,
                Variants& variants) {
  if (program.kernel.traits & kGridWorkspace)
    return decide_for_whole_grid(program, survey.best, options, variants);
  const bool waits = survey.wait.whom != Wait::For::nothing;
  // The driver names the block of a failed assert by its real position, which a kernel that waits can't keep.
  const bool asserts = program.system_calls.contains("__assertfail");
  Verdict verdict = survey.best;
  if (waits && asserts) verdict.limit(Freeze::cta, "it may also fail an assert");

  Decision decision;
  if (verdict.freeze == Freeze::inflight && (!waits || options.tier_p)) {
    decision = find_safepoints(program, options, waits);
    verdict = {decision.safepoints.sites.empty() ? Freeze::cta : Freeze::inflight,
               decision.safepoints.reason};
  }
  if (waits) verdict = allow_for_wait(survey.wait, std::move(verdict), decision.safepoints);
  if (verdict.freeze == Freeze::cta && !asserts && !program.callees.empty()) {
    decision.inlined = kGridPosition;
    judge_grid_readers(program, verdict);
  }

  variants.plan.freeze = verdict.freeze;
  variants.plan.reason = std::move(verdict.reason);
  variants.plan.is_partial = decision.safepoints.is_partial;
  variants.plan.waits = waits && verdict.freeze == Freeze::inflight;
  variants.resumes_on_original_grid = asserts && verdict.freeze <= Freeze::cta;
  choose_gates(variants, decision);
  return decision;
}

}  // namespace hkc::ptx
