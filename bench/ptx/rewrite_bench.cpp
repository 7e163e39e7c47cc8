// How fast parsed PTX becomes the text of its variants, and whether that is linear in a kernel's size.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include "ptx-inject/parse/parser.h"
#include "ptx-inject/rewrite.h"
#include "tests/corpus/corpus.h"

namespace hkc::ptx {
namespace {

constexpr size_t kSampleBytes = 40'000'000;

void rewrite_corpus(benchmark::State& state) {
  state.SetLabel("target: 10 MB/s");
  std::vector<Module> modules;
  int64_t bytes = 0;
  for (const auto& source : test::corpus(kSampleBytes)) {
    const std::string text = source.text();
    if (text.find(".entry") == std::string::npos) continue;
    bytes += static_cast<int64_t>(text.size());
    modules.push_back(parse(text).value());
  }
  if (modules.empty()) return state.SkipWithError("the toolkit's libraries are not installed");
  for (auto _ : state) {
    for (const Module& module : modules)
      for (const Function& kernel : module.functions)
        if (kernel.is_kernel) benchmark::DoNotOptimize(rewrite_kernel(module, kernel.name, {}));
  }
  state.SetBytesProcessed(bytes * state.iterations());
}

// One kernel made of many of `piece`, each with registers and labels of its own.
void rewrite_one_kernel(benchmark::State& state, const char* piece) {
  state.SetLabel("target: the same rate at each size");
  std::string text = R"(.version 8.0
.target sm_80
.address_size 64
.entry k(.param .u32 n) { .reg .b32 %n, %x; .shared .u32 word; ld.param.u32 %n, [n]; mov.u32 %x, %tid.x;
)";
  for (int64_t i = 0; i < state.range(0); ++i)
    text += fmt::format("{{ .reg .b32 %i; .reg .pred %p; {} }}\n", piece);
  text += "last: bar.sync 0; sub.u32 %n, %n, 1; { .reg .pred %p; setp.ne.u32 %p, %n, 0; @%p bra last; }";
  text += "st.shared.u32 [word], %x; ret; }\n";
  const Module module = parse(text).value();
  for (auto _ : state) {
    // A kernel is rewritten once, in memory that is new. Only the smaller sizes would be spared that here.
    state.PauseTiming();
    malloc_trim(0);
    state.ResumeTiming();
    if (rewrite_kernel(module, "k", {.tier_p = true})->plan.freeze != Freeze::inflight)
      return state.SkipWithError("the kernel has no safepoint");
  }
  state.SetBytesProcessed(static_cast<int64_t>(text.size()) * state.iterations());
  state.SetComplexityN(state.range(0));
}

constexpr const char* kBranch = "setp.lt.u32 %p, %x, %n; @%p bra over; mad.lo.u32 %x, %x, %x, 1; over:";
constexpr const char* kUniformLoop =
    "mov.u32 %i, 0; top: bar.sync 0; add.u32 %x, %x, %i; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra "
    "top;";
constexpr const char* kDivergentLoop =
    "mov.u32 %i, %x; top: add.u32 %x, %x, %i; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra top; "
    "bar.sync 0;";

// With no barrier between them, each loop's threads may come to all the later ones.
constexpr const char* kAdjacentLoop =
    "mov.u32 %i, %x; top: add.u32 %x, %x, %i; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra top;";

void at_growing_sizes(benchmark::internal::Benchmark* run) {
  run->RangeMultiplier(4)->Range(64, 4096)->Unit(benchmark::kMillisecond)->Complexity();
}

BENCHMARK(rewrite_corpus)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(rewrite_one_kernel, branches, kBranch)->Apply(at_growing_sizes);
BENCHMARK_CAPTURE(rewrite_one_kernel, uniform_loops, kUniformLoop)->Apply(at_growing_sizes);
BENCHMARK_CAPTURE(rewrite_one_kernel, divergent_loops, kDivergentLoop)->Apply(at_growing_sizes);
BENCHMARK_CAPTURE(rewrite_one_kernel, adjacent_loops, kAdjacentLoop)->Apply(at_growing_sizes);

}  // namespace
}  // namespace hkc::ptx
