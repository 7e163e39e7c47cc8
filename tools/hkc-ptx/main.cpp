// hkc-ptx: shows how hkc would freeze the kernels in a file, and the PTX that it would use.
#include "ptx-inject/fatbin/target.h"
#include "src/base/log.h"
#include "tools/cli/command.h"
#include "tools/hkc-ptx/request.h"

namespace hkc::ptx::tool {
namespace {

const cli::Option kFile{"FILE", "", "A program, library, object, fatbin, cubin or .ptx file", true};
const cli::Option kArch{"--arch", "sm_NN", "The GPU that would run it, such as sm_90"};
const cli::Option kJson{"--json", "", "Print JSON, with mangled names"};
const cli::Option kFolder{"-d,--dir", "DIR", "The folder to write to (default: this one)"};
const cli::Option kOutput{"-o,--output", "OUT.ptx", "The file to write (default: standard output)"};
const cli::Option kFreeze{"--freeze", "MODE",
                          "inflight, cta or drain: the best that a kernel gets, as HKC_FREEZE"};
const cli::Option kTierP{"--tier-p", "",
                         "Also stop in kernels that wait, and in more divergent loops, as HKC_TIER_P"};
const cli::Option kNoFmad{"--no-fmad", "", "The .ptx file is assembled with --fmad false"};

unsigned parse_arch(const std::string& text) {
  const auto target = target_named(text);
  if (!target) fail(error("--arch: '{}' is not an architecture such as sm_90", text));
  return target->sm;
}

Freeze parse_freeze(const std::string& text) {
  for (const Freeze freeze : {Freeze::inflight, Freeze::cta, Freeze::drain}) {
    if (text == word_for(freeze)) return freeze;
  }
  fail(error("--freeze: '{}' is not inflight, cta or drain", text));
}

Request request_of(const cli::Arguments& arguments) {
  Request request{.input = arguments[kFile.name], .json = arguments.has(kJson.name)};
  if (arguments.has(kArch.name)) request.sm = parse_arch(arguments[kArch.name]);
  if (arguments.has(kFolder.name)) request.folder = arguments[kFolder.name];
  if (arguments.has(kOutput.name)) request.output = arguments[kOutput.name];
  if (arguments.has(kFreeze.name)) request.rewrite.best = parse_freeze(arguments[kFreeze.name]);
  request.rewrite.tier_p = arguments.has(kTierP.name);
  request.rewrite.fmad = !arguments.has(kNoFmad.name);
  return request;
}

template <int (*command)(const Request&)>
int run(const cli::Arguments& arguments) {
  const Result<Request> request = attempt([&] { return request_of(arguments); });
  if (request) return command(*request);
  log_error("{}", request.error().message());
  return cli::kExitUsage;
}

cli::Tool describe() {
  return {"hkc-ptx",
          "Shows how hkc would freeze the kernels in a file, and the PTX that it would use.",
          {{"scan",
            "Say how each kernel freezes, and why",
            {kFile, kArch, kJson, kFreeze, kTierP, kNoFmad},
            run<scan>},
           {"extract", "Write the embedded PTX as *.ptx files", {kFile, kArch, kFolder}, run<extract>},
           {"rewrite",
            "Write every kernel's variants as one module",
            {kFile, kArch, kOutput, kFreeze, kTierP, kNoFmad},
            run<rewrite>}}};
}

}  // namespace
}  // namespace hkc::ptx::tool

int main(int argc, char** argv) {
  return hkc::cli::dispatch(hkc::ptx::tool::describe(), {argv + 1, argv + argc});
}
