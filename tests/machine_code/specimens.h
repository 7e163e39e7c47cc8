// Single kernels, and their variants as libhkc would build and choose them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ptx-inject/rewrite.h"
#include "tests/corpus/corpus.h"
#include "tests/machine_code/assembler.h"
#include "tests/machine_code/loops.h"

namespace hkc::test {

// A module that is cut down to one kernel.
struct Specimen {
  std::string source;
  std::string kernel;
  std::string options;  // Of ptxas.
  ptx::Module module;
};

// Each kernel of `ptx`.
std::vector<Specimen> specimens_in(const std::string& source, const std::string& ptx);

// The `count` kernels of `modules`, among those that have variants, whose names hash lowest.
std::vector<Specimen> draw_specimens(const std::vector<CorpusModule>& modules, size_t count,
                                     size_t most_statements = ~size_t{0});

// By the rewriter's analyses of the marked PTX.
LoopKinds classify_loops(const Specimen& specimen);

struct ChosenVariants {
  ptx::FreezePlan offered;  // By the rewriter, before anything is compiled.
  ptx::FreezePlan plan;
  Assembled run;  // These are empty if there is no such variant.
  Assembled resume;
};

// Assembles a specimen for the target that it names, and each text of its variants once.
class Builds {
 public:
  explicit Builds(const Specimen& specimen);

  const Assembled& original() const { return original_; }
  // Fails if a variant does not assemble, which libhkc would pass over.
  ChosenVariants choose(bool tier_p);

 private:
  const std::map<std::string, Assembled>& assembled(const std::string& ptx);

  const Specimen& specimen_;
  std::string target_;
  Assembled original_;
  ptx::RewriteOptions options_;
  std::map<std::string, std::map<std::string, Assembled>> by_text_;
};

}  // namespace hkc::test
