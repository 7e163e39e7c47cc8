#include "ptx-inject/choice.h"

#include <algorithm>

namespace hkc::ptx {
namespace {

// What a thread may spill beyond the original. Most of the resume variant's spills are outside its loops.
constexpr unsigned kMostSpilledInRun = 128;
constexpr unsigned kMostSpilledInResume = 256;

// Local memory that neither the original nor the variants' own variables account for.
uint64_t new_spills(const Variants& variants, Footprint after, Footprint original) {
  const uint64_t expected = original.local_bytes + variants.added_local_bytes;
  return std::max<uint64_t>(after.local_bytes, expected) - expected;
}

void check_weight(const char* variant, const Variants& variants, Footprint after, Footprint original,
                  unsigned cap, unsigned most_spilled) {
  if (cap != 0 && after.registers > cap) {
    fail(error("its {} variant takes {} registers for the original's {}", variant, after.registers,
               original.registers));
  }
  if (new_spills(variants, after, original) > most_spilled) {
    fail(error("its {} variant spills registers: {} bytes of local memory for the original's {}", variant,
               after.local_bytes, original.local_bytes));
  }
}

// `variants`, or the same without the run variant's register cap. fail()s if they are too heavy either way.
Variants leanest(Variants variants, const Module& module, RewriteOptions options, Footprint original,
                 const Measure& measure) {
  Footprints cost = measure(variants);
  // A cap changes how ptxas schedules, and can cause spills in a kernel that would have kept under it anyway.
  if (new_spills(variants, cost.run, original) != 0) {
    options.cap_run_variant = false;
    Variants uncapped = rewrite_kernel(module, variants.plan.kernel, options).value();
    const Result<Footprints> other = attempt([&] { return measure(uncapped); });
    if (other && other->run.registers <= options.max_registers &&
        other->run.local_bytes < cost.run.local_bytes) {
      variants = std::move(uncapped);
      cost = *other;
    }
  }
  check_weight("run", variants, cost.run, original, options.max_registers, kMostSpilledInRun);
  check_weight("resume", variants, cost.resume, original, options.max_registers, kMostSpilledInResume);
  return variants;
}

}  // namespace

// Each quarter of a multiprocessor has 512 registers for each lane, handed out in eights.
unsigned register_cap(unsigned registers, unsigned multiprocessor_threads) {
  const unsigned allotted = std::max((registers + 7) / 8 * 8, 8U);
  const unsigned warps = std::min(512 / allotted, multiprocessor_threads / 128);
  return std::min(512 / warps / 8 * 8, 255U);
}

Variants choose_variants(const Module& module, const std::string& kernel, RewriteOptions options,
                         Footprint original, const Measure& measure) {
  Variants variants = rewrite_kernel(module, kernel, options).value();
  if (variants.plan.freeze == Freeze::original) return variants;
  FreezePlan plan = variants.plan;
  Result<Variants> chosen =
      attempt([&] { return leanest(std::move(variants), module, options, original, measure); });
  if (chosen) return std::move(chosen).value();

  Variants lesser;
  if (std::exchange(plan.freeze, Freeze::original) == Freeze::inflight) {
    options.best = Freeze::cta;
    lesser = choose_variants(module, kernel, options, original, measure);
  } else {
    lesser.plan = std::move(plan);
  }
  lesser.plan.reason = chosen.error().message();
  return lesser;
}

}  // namespace hkc::ptx
