// The rewriter on NVIDIA's library kernels.
#include "tests/corpus/corpus.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "ptx-inject/parse/parser.h"
#include "ptx-inject/rewrite.h"
#include "tests/machine_code/specimens.h"
#include "tests/unit/passes/setting.h"

namespace hkc::test {
namespace {

constexpr size_t kMegabyte = 1 << 20;

bool is_kernel(const ptx::Function& function) { return function.is_kernel && function.defined; }

// Counts the kernels that loop, by how they freeze.
class Census {
 public:
  void add(const ptx::FreezePlan& plan) {
    if (!plan.loops) return;
    ++looping_;
    inflight_ += plan.freeze == ptx::Freeze::inflight;
    partial_ += plan.is_partial;
    waiting_ += plan.waits;
    ++reasons_[plan.is_partial ? "stops in some of its long loops" : kind_of(plan.reason)];
  }

  double share_in_flight() const { return share_of(inflight_); }
  double share_stopping_everywhere() const { return share_of(inflight_ - partial_); }

  void print(const char* title) const {
    std::printf("%s: %zu of %zu kernels with a loop resume in flight (%.1f%%)\n", title, inflight_, looping_,
                100 * share_in_flight());
    std::printf("%7zu of those stop in each long loop (%.1f%%)\n", inflight_ - partial_,
                100 * share_stopping_everywhere());
    std::printf("%7zu of those may wait for other threads\n", waiting_);
    for (const auto& [reason, count] : reasons_) std::printf("%7zu %s\n", count, reason.c_str());
  }

 private:
  double share_of(size_t count) const { return static_cast<double>(count) / static_cast<double>(looping_); }

  static std::string kind_of(std::string reason) {
    if (reason.starts_with("calls ") && reason.find("tied") != std::string::npos)
      return "calls an external function";
    if (reason.starts_with("stops in each")) return reason.substr(0, reason.find(", though"));
    if (reason.starts_with("takes the address")) return "takes the address of a function";
    if (const size_t colon = reason.find("safepoint: "); colon != std::string::npos)
      reason.erase(0, colon + 11);
    std::erase_if(reason, [](unsigned char letter) { return std::isdigit(letter); });
    return reason;
  }

  size_t looping_ = 0;
  size_t inflight_ = 0;
  size_t partial_ = 0;
  size_t waiting_ = 0;
  std::map<std::string, size_t> reasons_;
};

class Corpus : public testing::Test {
 protected:
  void SetUp() override {
    if (whole_corpus().empty()) GTEST_SKIP() << "the toolkit's libraries are not installed";
  }
};

TEST_F(Corpus, RewritesWithoutError) {
  Census without_p;
  Census with_p;
  size_t kernels = 0;
  for (const CorpusModule& source : corpus(setting("TEST_MEGABYTES", 8) * kMegabyte)) {
    const ptx::Module module = ptx::parse(source.text()).value();
    for (const ptx::Function& kernel : module.functions) {
      if (!is_kernel(kernel)) continue;
      SCOPED_TRACE(source.name + " " + kernel.name);
      const ptx::Variants variants = ptx::rewrite_kernel(module, kernel.name, {.tier_p = true}).value();
      const ptx::FreezePlan plan = ptx::plan_kernel(module, kernel.name, {}).value();
      ASSERT_FALSE(plan.reason.empty());
      // A fault of the rewriter's own would leave the kernel original for some other reason.
      if (variants.plan.freeze == ptx::Freeze::original) {
        EXPECT_TRUE(plan.reason.starts_with("calls ") || plan.reason.starts_with("takes "))
            << variants.plan.reason;
      }
      EXPECT_LE(variants.plan.freeze, plan.freeze);
      with_p.add(variants.plan);
      without_p.add(plan);
      ++kernels;
    }
  }
  std::printf("%zu kernels\n", kernels);
  without_p.print("tier P off");
  with_p.print("tier P on");
  EXPECT_GT(kernels, 0);
  if (!whole_corpus_wanted()) return;
  EXPECT_GE(without_p.share_stopping_everywhere(), 0.7);
  EXPECT_GE(with_p.share_in_flight(), 0.9);
}

// Compares variants with their originals, and counts those that are as lean.
struct Comparison {
  size_t kernels = 0;
  size_t not_used = 0;
  size_t as_lean = 0;
  size_t as_lean_resumed = 0;
  size_t tagged = 0;

  void add(const Specimen& specimen, Builds& builds, bool tier_p) {
    SCOPED_TRACE(tier_p ? "tier P on" : "tier P off");
    const Assembled& original = builds.original();
    const Result<ChosenVariants> chosen = attempt([&] { return builds.choose(tier_p); });
    ASSERT_TRUE(chosen) << chosen.error().message();
    ++kernels;
    if (chosen->plan.freeze != chosen->offered.freeze) {
      ++not_used;
      return;
    }
    const auto is_lean = [&](const Assembled& variant) {
      return variant.spilled_bytes <= original.spilled_bytes;
    };
    const Assembled& run = chosen->run;
    const Assembled& resume = chosen->plan.freeze == ptx::Freeze::drain ? run : chosen->resume;
    EXPECT_EQ(fused_otherwise(run, original), "");
    EXPECT_EQ(fused_otherwise(resume, original), "");
    if (!is_lean(run)) {
      std::printf("tier P %s: %u registers and %u bytes spilled, from %u and %u: %s %s\n",
                  tier_p ? "on" : "off", run.registers, run.spilled_bytes, original.registers,
                  original.spilled_bytes, specimen.source.c_str(), specimen.kernel.c_str());
      std::fflush(stdout);
    }
    as_lean += is_lean(run);
    as_lean_resumed += is_lean(resume);
    tagged += !original.arithmetic.empty();
  }

  void print(const char* title) const {
    std::printf(
        "%s: %zu kernels assemble; %zu run and %zu resume variants keep their occupancy with no new spills; "
        "%zu are too heavy to use; fusion compared in %zu\n",
        title, kernels, as_lean, as_lean_resumed, not_used, tagged);
  }
};

// TEST_SAMPLE says how many kernels. Without it, the test keeps to a few small ones.
TEST_F(Corpus, VariantsAssembleLikeTheirOriginals) {
  const size_t wanted = setting("TEST_SAMPLE", 0);
  Comparison without_p;
  Comparison with_p;
  const std::vector<CorpusModule> modules = corpus(setting("TEST_MEGABYTES", 5) * kMegabyte);
  for (Specimen& specimen : wanted ? draw_specimens(modules, wanted) : draw_specimens(modules, 8, 500)) {
    SCOPED_TRACE(specimen.source + " " + specimen.kernel);
    mark_instructions(specimen.module);
    Builds builds(specimen);
    without_p.add(specimen, builds, false);
    with_p.add(specimen, builds, true);
  }
  without_p.print("tier P off");
  with_p.print("tier P on");
  EXPECT_GE(without_p.as_lean, without_p.kernels * (wanted ? 0.95 : 0.75));
  // Tier P adds safepoints, and each needs all that it saves in registers at once.
  EXPECT_GE(with_p.as_lean, with_p.kernels * (wanted ? 0.9 : 0.75));
  EXPECT_TRUE(!wanted || with_p.tagged > 0) << "fusion can't be compared without nvdisasm";
  EXPECT_GT(without_p.kernels, 0);
}

}  // namespace
}  // namespace hkc::test
