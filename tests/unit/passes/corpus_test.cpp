// The rewriter on NVIDIA's library kernels.
#include "tests/corpus/corpus.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "ptx-inject/fatbin/options.h"
#include "ptx-inject/parse/parser.h"
#include "ptx-inject/parse/printer.h"
#include "ptx-inject/rewrite.h"
#include "src/base/hash.h"
#include "tests/unit/passes/assembler.h"
#include "tests/unit/passes/setting.h"

namespace hkc::test {
namespace {

constexpr size_t kMegabyte = 1 << 20;

bool is_kernel(const ptx::Function& function) { return function.is_kernel && function.defined; }

// Counts the kernels that loop, by how they freeze.
class Census {
 public:
  void add(const ptx::Plan& plan) {
    if (!plan.loops) return;
    ++looping_;
    inflight_ += plan.freeze == ptx::Freeze::inflight;
    waiting_ += plan.waits;
    ++reasons_[kind_of(plan.reason)];
  }

  double share_in_flight() const { return static_cast<double>(inflight_) / static_cast<double>(looping_); }

  void print(const char* title) const {
    std::printf("%s: %zu of %zu kernels with a loop resume in flight (%.1f%%)\n", title, inflight_, looping_,
                100 * share_in_flight());
    std::printf("%7zu of those may wait for other threads\n", waiting_);
    for (const auto& [reason, count] : reasons_) std::printf("%7zu %s\n", count, reason.c_str());
  }

 private:
  static std::string kind_of(std::string reason) {
    if (reason.starts_with("calls ") && reason.find("tied") != std::string::npos)
      return "calls an external function";
    if (reason.starts_with("stops in each")) return reason.substr(0, reason.find(", though"));
    if (reason.starts_with("stops in ")) return "stops in some of its long loops";
    if (reason.starts_with("takes the address")) return "takes the address of a function";
    if (const size_t colon = reason.find("safepoint: "); colon != std::string::npos)
      reason.erase(0, colon + 11);
    std::erase_if(reason, [](unsigned char letter) { return std::isdigit(letter); });
    return reason;
  }

  size_t looping_ = 0;
  size_t inflight_ = 0;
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
      const ptx::Plan plan = ptx::plan_kernel(module, kernel.name, {}).value();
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
  EXPECT_GE(without_p.share_in_flight(), 0.7);
  EXPECT_GE(with_p.share_in_flight(), 0.9);
}

// A module cut down to one kernel.
struct Specimen {
  std::string source;
  std::string kernel;
  std::string options;
  ptx::Module module;
};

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

// The `count` kernels, among those that have variants, whose names hash lowest.
std::map<uint64_t, Specimen> draw(size_t count, size_t most_statements) {
  std::map<uint64_t, Specimen> drawn;
  for (const CorpusModule& source : corpus(setting("TEST_MEGABYTES", 5) * kMegabyte)) {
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
  return drawn;
}

// Each of an SM's four schedulers has 16,384 registers, given out 256 at a time, and at most 12 or 16 warps.
unsigned resident_warps(unsigned registers, const std::string& target) {
  const bool is_large =
      target.starts_with("sm_80") || target.starts_with("sm_90") || target.starts_with("sm_10");
  return std::min(is_large ? 16U : 12U, 512 / ((registers + 7) / 8 * 8));
}

unsigned most_registers_at_same_occupancy(unsigned registers, const std::string& target) {
  unsigned most = registers;
  while (most < 255 && resident_warps(most + 1, target) == resident_warps(registers, target)) ++most;
  return most;
}

ptx::Footprint footprint_of(const Assembled& kernel) { return {kernel.registers, kernel.frame_bytes}; }

// Assembles a specimen, and each text of its variants, once: tier P leaves most kernels as they are.
class Builds {
 public:
  using Kernels = std::map<std::string, Assembled>;

  // This ptxas starts at sm_75.
  explicit Builds(const Specimen& specimen)
      : specimen_(specimen), target_(specimen.module.target == "sm_70" ? "sm_75" : specimen.module.target) {
    const ptx::AssemblerOptions assembler =
        ptx::parse_options(specimen.options, ptx::UnknownOptions::skip).value();
    std::vector<std::string> flags{assembler.fmad ? "--fmad=true" : "--fmad=false"};
    if (assembler.max_registers) flags.push_back(fmt::format("--maxrregcount={}", assembler.max_registers));
    original_ = assemble(ptx::print(specimen.module), target_, flags).at(specimen.kernel);
    options_ = {.fmad = assembler.fmad,
                .max_registers = most_registers_at_same_occupancy(original_.registers, target_)};
  }

  const Assembled& original() const { return original_; }
  const ptx::RewriteOptions& options() const { return options_; }

  // Compiles the variants, and chooses between two builds of them as libhkc does.
  Kernels of(const ptx::Variants& variants, ptx::RewriteOptions options) {
    const std::string& run = variants.run;
    const Kernels& capped = of(variants.ptx);
    if (!ptx::is_worth_uncapping(footprint_of(capped.at(run)), footprint_of(original_))) return capped;
    options.cap_run_variant = false;
    const Kernels& uncapped =
        of(ptx::rewrite_kernel(specimen_.module, specimen_.kernel, options).value().ptx);
    const bool is_leaner =
        ptx::is_leaner(footprint_of(uncapped.at(run)), footprint_of(capped.at(run)), options.max_registers);
    return is_leaner ? uncapped : capped;
  }

 private:
  const Kernels& of(const std::string& text) {
    if (!by_text_.contains(text)) by_text_.emplace(text, assemble(text, target_));
    return by_text_.at(text);
  }

  const Specimen& specimen_;
  std::string target_;
  Assembled original_;
  ptx::RewriteOptions options_;
  std::map<std::string, Kernels> by_text_;
};

// Compares variants with their originals, and counts those that are as lean.
struct Comparison {
  size_t kernels = 0;
  size_t as_lean = 0;
  size_t as_lean_resumed = 0;
  size_t tagged = 0;

  void add(const Specimen& specimen, Builds& builds, bool tier_p) {
    SCOPED_TRACE(tier_p ? "tier P on" : "tier P off");
    const Assembled& original = builds.original();
    ptx::RewriteOptions options = builds.options();
    options.tier_p = tier_p;
    const ptx::Variants variants = ptx::rewrite_kernel(specimen.module, specimen.kernel, options).value();
    const auto built = attempt([&] { return builds.of(variants, options); });
    ASSERT_TRUE(built) << built.error().message();
    const auto is_lean = [&](const Assembled& variant) {
      return variant.registers <= options.max_registers && variant.spilled_bytes <= original.spilled_bytes;
    };
    const Assembled& run = built->at(variants.run);
    const Assembled& resume = variants.resume.empty() ? run : built->at(variants.resume);
    EXPECT_EQ(fused_otherwise(run, original), "");
    EXPECT_EQ(fused_otherwise(resume, original), "");
    if (!is_lean(run)) {
      std::printf("tier P %s: %u registers and %u bytes spilled, from %u and %u: %s %s\n",
                  tier_p ? "on" : "off", run.registers, run.spilled_bytes, original.registers,
                  original.spilled_bytes, specimen.source.c_str(), specimen.kernel.c_str());
      std::fflush(stdout);
    }
    ++kernels;
    as_lean += is_lean(run);
    as_lean_resumed += is_lean(resume);
    tagged += !original.arithmetic.empty();
  }

  void print(const char* title) const {
    std::printf(
        "%s: %zu kernels assemble; %zu run and %zu resume variants keep their occupancy with no new spills; "
        "fusion compared in %zu\n",
        title, kernels, as_lean, as_lean_resumed, tagged);
  }
};

// TEST_SAMPLE says how many kernels. Without it, the test keeps to a few small ones.
TEST_F(Corpus, VariantsAssembleLikeTheirOriginals) {
  const size_t wanted = setting("TEST_SAMPLE", 0);
  Comparison without_p;
  Comparison with_p;
  for (auto& [key, specimen] : wanted ? draw(wanted, ~size_t{0}) : draw(8, 500)) {
    SCOPED_TRACE(specimen.source + " " + specimen.kernel);
    tag_arithmetic(specimen.module);
    Builds builds(specimen);
    without_p.add(specimen, builds, false);
    with_p.add(specimen, builds, true);
  }
  without_p.print("tier P off");
  with_p.print("tier P on");
  EXPECT_GE(without_p.as_lean, without_p.kernels * (wanted ? 0.95 : 0.75));
  // Tier P misses the target of 95%, as docs/freezing.md says. This keeps it from falling further.
  EXPECT_GE(with_p.as_lean, with_p.kernels * (wanted ? 0.9 : 0.75));
  EXPECT_TRUE(!wanted || with_p.tagged > 0) << "fusion can't be compared without nvdisasm";
  EXPECT_GT(without_p.kernels, 0);
}

}  // namespace
}  // namespace hkc::test
