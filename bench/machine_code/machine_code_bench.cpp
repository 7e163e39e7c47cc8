// What the variants' loops cost in machine code. docs/internals/machine-code.md gives the method.
//
// machine_code_bench [FILE.ptx...]: with files, it measures their kernels instead of the usual rows.
//   TEST_ROWS    some of samples,triton,library
//   TEST_SMS     some of 80,90,120
//   TEST_SAMPLE  how many library kernels
//   TEST_EACH_LOOP  if set, every hot loop is listed
#include <cmath>
#include <filesystem>
#include <sstream>

#include "bench/support/measure.h"
#include "tests/machine_code/loops.h"
#include "tests/machine_code/specimens.h"

namespace hkc::bench {
namespace {

namespace fs = std::filesystem;
using test::Specimen;

constexpr double kMostMeanGrowth = 1.03;
constexpr double kMostGrowth = 1.2;
constexpr uint64_t kLibraryKernels = 100;

double percent(double growth) { return 100 * (growth - 1); }

// The loops of one of the two variants, over a set of kernels.
class LoopTally {
 public:
  // A loop may gain `slack` instructions however small it is.
  LoopTally(const char* variant, unsigned slack) : variant_(variant), slack_(slack) {}

  // Kernels with no safepoint stay out of the mean, which they would flatter, and a loop that shrank counts
  // as unchanged.
  void add(const std::string& kernel, const std::vector<test::LoopChange>& changes, bool has_safepoints) {
    for (const test::LoopChange& loop : changes) {
      const auto note = [&](const std::string& what) {
        say("  {} variant, loop at {:#x} (there {:#x}) {}: {}", variant_, 16 * loop.start,
            16 * loop.start_after, what, kernel);
      };
      ++loops_;
      lost_ += loop.lost_reconvergence;
      if (loop.lost_reconvergence) note("lost its reconvergence");
      if (!loop.is_hot) continue;
      if (!loop.instructions_after) {
        ++unmatched_;
        note("is no loop there");
        continue;
      }
      const double growth = *loop.instructions_after / loop.instructions;
      if (growth > kMostGrowth || std::getenv("TEST_EACH_LOOP"))
        note(fmt::format("grew from {} to {:.1f}", loop.instructions, *loop.instructions_after));
      overgrown_ += growth > kMostGrowth && *loop.instructions_after > loop.instructions + slack_;
      worst_ = std::max(worst_, growth);
      hot_ += has_safepoints;
      if (has_safepoints) logarithms_ += std::log(std::max(growth, 1.0));
    }
  }

  double mean() const { return hot_ == 0 ? 1 : std::exp(logarithms_ / static_cast<double>(hot_)); }
  bool holds() const { return lost_ == 0 && mean() <= kMostMeanGrowth && overgrown_ == 0; }

  void print() const {
    say("  {:<6} {} of {} loops lost their reconvergence; {} hot loops grew {:+.1f}% in the mean; worst "
        "{:+.1f}%; {} unmatched",
        variant_, lost_, loops_, hot_, percent(mean()), percent(worst_), unmatched_);
  }

 private:
  const char* variant_;
  unsigned slack_;
  size_t overgrown_ = 0;
  size_t loops_ = 0;
  size_t lost_ = 0;
  size_t hot_ = 0;
  size_t unmatched_ = 0;
  double logarithms_ = 0;
  double worst_ = 1;
};

// One set of kernels, for one target.
class Tally {
 public:
  void add(Specimen specimen) {
    // Only marked code is disassembled, which takes longer than assembling it.
    if (ptx::plan_kernel(specimen.module, specimen.kernel, {}).value().loops)
      test::mark_instructions(specimen.module);
    const std::string name = specimen.source + " " + specimen.kernel;
    Result<test::Builds> builds = attempt([&] { return test::Builds(specimen); });
    if (!builds) {
      ++unfit_;
      return;
    }
    const test::ChosenVariants chosen = builds->choose(false);
    const bool is_inflight = chosen.plan.freeze == ptx::Freeze::inflight;
    ++kernels_;
    inflight_ += is_inflight;
    if (chosen.plan.freeze != chosen.offered.freeze) {
      ++not_used_;
      say("  not used, as {}: {}", chosen.plan.reason, name);
    }
    const test::Assembled& original = builds->original();
    const test::LoopKinds kinds = test::classify_loops(specimen);
    for (const auto& [variant, loops] :
         {std::pair(&chosen.run, &run_), std::pair(&chosen.resume, &resume_)}) {
      if (variant->code.empty()) continue;
      loops->add(fmt::format("{} registers and {} bytes spilled, from {} and {}, in {}", variant->registers,
                             variant->spilled_bytes, original.registers, original.spilled_bytes, name),
                 test::compare_loops(original.code, variant->code, kinds), is_inflight);
      if (test::fused_otherwise(*variant, original).empty()) continue;
      ++fused_otherwise_;
      say("  fuses other operations: {}", name);
    }
  }

  bool holds() const { return kernels_ != 0 && fused_otherwise_ == 0 && run_.holds() && resume_.holds(); }

  void print(const std::string& sm) const {
    say("sm_{}: {} kernels ({} more don't assemble for it); {} freeze in flight; the best variants of {} are "
        "not used{}",
        sm, kernels_, unfit_, inflight_, not_used_, holds() ? "" : "; FAILED");
    run_.print();
    resume_.print();
  }

 private:
  size_t kernels_ = 0;
  size_t unfit_ = 0;
  size_t inflight_ = 0;
  size_t not_used_ = 0;
  size_t fused_otherwise_ = 0;
  LoopTally run_{"run", 0};
  LoopTally resume_{"resume", 1};
};

std::vector<std::string> wanted_sms() {
  const char* chosen = std::getenv("TEST_SMS");
  std::istringstream list(chosen ? chosen : "80,90,120");
  std::vector<std::string> sms;
  for (std::string sm; std::getline(list, sm, ',');) sms.push_back(sm);
  return sms;
}

std::vector<Specimen> read_specimens(const std::vector<fs::path>& files) {
  std::vector<Specimen> specimens;
  for (const fs::path& file : files)
    std::ranges::move(test::specimens_in(file.filename(), read_file(file).value()),
                      std::back_inserter(specimens));
  return specimens;
}

std::vector<fs::path> files_in(const std::string& folder, const char* extension) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (entry.path().extension() == extension) files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

std::vector<Specimen> compile_samples(const std::string& sm) {
  const test::TempDir folder;
  for (const fs::path& sample : files_in(test::source("samples"), ".cu")) {
    must_run({test::toolkit("bin/nvcc"), "-std=c++17", "-O3", "-arch=sm_" + sm, "-I" + test::source(""),
              "-ptx", sample, "-o", folder / (sample.stem().string() + ".ptx")});
  }
  return read_specimens(files_in(folder.path(), ".ptx"));
}

std::vector<Specimen> compile_with_triton(const std::string& sm) {
  const test::TempDir folder;
  const test::Outcome installed =
      test::run({{test::source("scripts/install-deps.sh"), "triton"}}, std::chrono::minutes(30));
  if (installed.status != 0) fail(error("Triton could not be installed: {}", installed.err));
  must_run({"env", "PYTHONPATH=" + test::source(".deps/triton"), "TRITON_CACHE_DIR=" + folder / "cache",
            "python3", test::source("bench/machine_code/triton_kernels.py"), folder.path(), sm});
  return read_specimens(files_in(folder.path(), ".ptx"));
}

// The libraries carry PTX for one target, which nearly always assembles for others once it names them.
std::vector<Specimen> retarget(std::vector<Specimen> specimens, const std::string& sm) {
  for (Specimen& specimen : specimens) {
    ptx::Module& module = specimen.module;
    if (!module.target.starts_with("sm_" + sm)) module.target = "sm_" + sm;
    // Triton's version is too new for CUDA 13.0, and cuFFT's too old for sm_120.
    module.version_major = 9;
    module.version_minor = 0;
  }
  return specimens;
}

const std::vector<Specimen>& library_sample() {
  static const std::vector<Specimen> drawn =
      test::draw_specimens(test::whole_corpus(), count_from("TEST_SAMPLE", kLibraryKernels));
  return drawn;
}

int measure(const std::vector<fs::path>& files) {
  bool holds = true;
  const auto row = [&](const char* name,
                       const std::function<std::vector<Specimen>(const std::string&)>& make) {
    return Row{name, [&holds, make] {
                 if (!test::can_disassemble())
                   fail(error("nvdisasm is missing; scripts/install-deps.sh test installs it"));
                 for (const std::string& sm : wanted_sms()) {
                   Tally tally;
                   for (Specimen& specimen : retarget(make(sm), sm)) tally.add(std::move(specimen));
                   tally.print(sm);
                   holds &= tally.holds();
                 }
               }};
  };
  const int status =
      files.empty() ? run_rows({row("samples", compile_samples), row("triton", compile_with_triton),
                                row("library", [](const std::string&) { return library_sample(); })})
                    : run_rows({row("files", [&](const std::string&) { return read_specimens(files); })});
  return status != 0 || !holds;
}

}  // namespace
}  // namespace hkc::bench

int main(int argc, char** argv) { return hkc::bench::measure({argv + 1, argv + argc}); }
