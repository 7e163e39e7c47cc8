// Runs each pass on the files cases/PASS/NAME.ptx, and compares what comes out with NAME.expected.ptx.
//
// Only the pass itself is run, after those that it can't do without. The instructions that it adds are marked
// "// new"; a copy of an instruction, or a branch between blocks, has no mark. An input may have a line such
// as
// "// options: tier_p max_registers=32". `make expected-ptx` writes the expected files afresh.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>
#include <sstream>

#include "ptx-inject/parse/parser.h"
#include "ptx-inject/parse/printer.h"
#include "ptx-inject/passes/passes.h"
#include "ptx-inject/verdict.h"
#include "src/base/file.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/unit/passes/setting.h"

namespace hkc::test::cases {
namespace {

using namespace ptx;  // NOLINT(google-build-using-namespace)
namespace fs = std::filesystem;

// The kernel `k` of an input, on its way through the passes.
struct Subject {
  Module module;
  RewriteOptions options;
  bool is_resume_variant = false;
  Program program;
  std::vector<Routine> entries;  // Empty as long as the kernel is in `program`.
  Variants variants{.plan = {.kernel = "k"}};
  Decision decision;
  std::optional<Slot> slot;
  std::string notes;  // What was told to the host, as comments.

  Routine& kernel() { return program.kernel; }
  Safepoints& sites() { return decision.safepoints; }
  std::vector<Routine>& take_entries() {
    if (entries.empty()) entries.push_back(std::exchange(program.kernel, {}));
    return entries;
  }
};

void extract(Subject& s) {
  s.program = extract_kernel(s.module, *s.module.find_function("k"));
  if (s.program.unsupported) fail(*s.program.unsupported);
}

void redirect(Subject& s) {
  redirect_globals(s.program, "", s.variants);
  for (const std::string& name : s.variants.globals) s.notes += fmt::format("// Address table: {}\n", name);
  for (const auto& [name, bytes] : s.variants.constants)
    s.notes += fmt::format("// Copied by the host: {}, {} bytes\n", name, bytes);
}

void judge(Subject& s) {
  s.decision = decide(s.program, survey_kernel(s.module, s.program, s.options, s.variants.plan), s.options,
                      s.variants);
  s.slot.emplace(s.program, s.sites());
  s.notes += fmt::format("// Verdict: {}\n", s.variants.plan.reason);
}

void append_parameters(Subject& s) {
  add_parameters(s.module, s.kernel(), s.variants);
  s.notes +=
      fmt::format("// Offsets: control {}, seq {}\n", s.variants.control.offset, s.variants.seq.offset);
}

void add_gate(Subject& s) {
  insert_gates(s.module, s.kernel(), s.is_resume_variant ? s.decision.resume_gate : s.decision.run_gate);
}

struct Step {
  std::vector<std::string> needs;
  void (*run)(Subject&);
};

// Each pass of passes.h, and "verdict".
const std::map<std::string, Step>& steps() {
  static const std::map<std::string, Step> all{
      {"extract_kernel", {{}, extract}},
      {"separate_nested_loops", {{"extract_kernel"}, [](Subject& s) { separate_nested_loops(s.program); }}},
      {"pin_rounding", {{"extract_kernel"}, [](Subject& s) { pin_rounding(s.program); }}},
      {"redirect_globals", {{"extract_kernel"}, redirect}},
      {"verdict", {{"separate_nested_loops"}, judge}},
      {"inline_calls", {{"verdict"}, [](Subject& s) { inline_calls(s.program, s.decision.inlined); }}},
      {"sink_products", {{"verdict"}, [](Subject& s) { sink_products(s.kernel(), s.decision.sunk); }}},
      {"align_variables",
       {{"verdict"}, [](Subject& s) { align_variables(s.program, s.decision.alignments); }}},
      {"add_parameters", {{"verdict"}, append_parameters}},
      {"clone_gathering_loops",
       {{"verdict"}, [](Subject& s) { clone_gathering_loops(s.kernel(), s.sites()); }}},
      {"insert_polls",
       {{"add_parameters", "clone_gathering_loops"},
        [](Subject& s) { insert_polls(s.kernel(), s.sites()); }}},
      {"insert_grid_votes", {{"insert_polls"}, [](Subject& s) { insert_grid_votes(s.kernel(), s.sites()); }}},
      {"insert_gatherings",
       {{"insert_polls"}, [](Subject& s) { insert_gatherings(s.kernel(), s.sites(), *s.slot); }}},
      {"preserve_reconvergence",
       {{"insert_gatherings"}, [](Subject& s) { preserve_reconvergence(s.kernel(), s.sites(), *s.slot); }}},
      {"insert_saves",
       {{"insert_gatherings"}, [](Subject& s) { insert_saves(s.kernel(), s.sites(), *s.slot); }}},
      {"clone_variants",
       {{"verdict"},
        [](Subject& s) { s.entries = clone_variants(std::exchange(s.kernel(), {}), s.variants); }}},
      {"cap_registers",
       {{"extract_kernel"}, [](Subject& s) { cap_registers(s.kernel(), s.options.max_registers); }}},
      {"insert_restores",
       {{"insert_gatherings"}, [](Subject& s) { insert_restores(s.kernel(), s.sites(), *s.slot); }}},
      {"virtualize_clocks",
       {{"add_parameters"}, [](Subject& s) { virtualize_clocks(s.kernel(), s.sites()); }}},
      {"virtualize_grid",
       {{"add_parameters"},
        [](Subject& s) {
          if (!s.variants.resumes_on_original_grid) virtualize_grid(s.kernel());
        }}},
      {"insert_gates", {{"add_parameters"}, add_gate}},
      {"assign_work",
       {{"virtualize_grid"}, [](Subject& s) { assign_work(s.kernel(), s.decision.work_index); }}},
      {"merge_variables",
       {{"verdict"}, [](Subject& s) { merge_variables(s.program, s.take_entries(), s.sites().mixed); }}},
      // It runs at the end of every case, and here with a suffix.
      {"emit_variants", {{"extract_kernel"}, [](Subject&) {}}},
  };
  return all;
}

void run_needs_of(const std::string& name, Subject& subject, std::set<std::string>& done) {
  for (const std::string& needed : steps().at(name).needs) {
    if (!done.insert(needed).second) continue;
    run_needs_of(needed, subject, done);
    steps().at(needed).run(subject);
  }
}

void read_options(const std::string& input, Subject& subject) {
  std::smatch line;
  if (!std::regex_search(input, line, std::regex("// options:(.*)"))) return;
  std::istringstream words(line[1]);
  for (std::string word; words >> word;) {
    const auto number = [&] { return std::stoul(word.substr(word.find('=') + 1)); };
    if (word == "tier_p") {
      subject.options.tier_p = true;
    } else if (word == "no_gathering") {
      subject.options.gathering = false;
    } else if (word == "resume_variant") {
      subject.is_resume_variant = true;
    } else if (word.starts_with("max_registers=")) {
      subject.options.max_registers = number();
    } else if (word.starts_with("poll_instructions=")) {
      subject.options.poll_instructions = number();
    } else {
      ADD_FAILURE() << "there is no option " << word;
    }
  }
}

enum Mark : uint32_t { kNone, kNew, kUnfinished };

// Called before a pass and after it, this leaves a mark on just the instructions that the pass has made.
void flip_marks(Subject& subject) {
  const auto flip = [](Routine& routine) {
    for_each_instruction(routine, [](Instruction& each) {
      each.mark = each.mark == kNew || !each.is_instruction() ? kNone : kNew;
    });
  };
  for_each_routine(subject.program, flip);
  std::ranges::for_each(subject.entries, flip);
}

// A pass may leave blocks for a later one to finish, or to lead to. So that those are printed, the former get
// a `trap`, and the latter an edge that linearize() follows but makes no branch of.
void tie_loose_ends(Routine& kernel, const Safepoints& safepoints) {
  for (Block& block : kernel.blocks) {
    const bool exits = !block.code.empty() && (block.code.back().is("ret") || block.code.back().is("exit") ||
                                               block.code.back().is("trap"));
    if (!exits && block.next == kNoBlock && block.table.empty())
      block.code.emplace_back(Statement::instruction("trap")).mark = kUnfinished;
  }
  for (const Site& site : safepoints.sites)
    for (const BlockId block : {site.cold_copy, site.without_slot})
      if (block != kNoBlock) kernel.blocks[kernel.entry].table.push_back(block);
}

std::string output_of(const std::string& pass, const std::string& input) {
  Subject subject{.module = parse(input).value()};
  read_options(input, subject);
  Module output = empty_module_like(subject.module);
  const Status status = attempt([&] {
    std::set<std::string> done;
    run_needs_of(pass, subject, done);
    flip_marks(subject);
    steps().at(pass).run(subject);
    if (pass != "extract_kernel") flip_marks(subject);
  });
  if (!status) return fmt::format("// Fails: {}\n", status.error().message());
  tie_loose_ends(subject.take_entries().front(), subject.sites());
  emit_variants(std::move(subject.program), std::move(subject.entries),
                pass == "emit_variants" ? "_hkc_0" : "", output);
  const std::string text = std::regex_replace(print(output), std::regex("// mark 1"), " // new");
  return subject.notes + std::regex_replace(text, std::regex("// mark 2"), " // for a later pass to fill");
}

fs::path expected_file(fs::path input) { return input.replace_extension(".expected.ptx"); }

std::set<fs::path> inputs_of(const std::string& pass) {
  std::set<fs::path> inputs;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(source("tests/unit/passes/cases/" + pass), absent))
    inputs.insert(file.parent_path() / file.stem().stem().concat(".ptx"));
  return inputs;
}

std::vector<std::string> declared_passes() {
  std::istringstream header(read_file(source("ptx-inject/passes/passes.h")).value());
  const std::regex declaration(R"(^\w.*? (\w+)\()");
  std::vector<std::string> passes;
  std::smatch match;
  for (std::string line; std::getline(header, line);)
    if (std::regex_search(line, match, declaration)) passes.push_back(match[1]);
  return passes;
}

void check_case(const std::string& pass, const fs::path& file) {
  SCOPED_TRACE(file.string());
  const std::string input = read_file(file).value();
  EXPECT_TRUE(input.starts_with("// ")) << "start it with a comment that says what it shows";
  const std::string output = output_of(pass, input);
  if (setting("TEST_WRITE_EXPECTED", 0) != 0) write_file(expected_file(file), output).value();
  const Result<std::string> expected = read_file(expected_file(file));
  EXPECT_EQ(expected ? *expected : expected.error().message(), output)
      << "if the change is meant, run `make expected-ptx`, and read what git shows";
  if (output.starts_with("// Fails")) return;
  const TempDir scratch;
  const Outcome ptxas =
      run({{toolkit("bin/ptxas"), "-O0", "-arch=sm_80", expected_file(file), "-o", scratch / "k.cubin"}});
  EXPECT_EQ(ptxas.status, 0) << ptxas.err;
}

TEST(PassCases, GiveTheExpectedPtxAndLeaveNoPassOut) {
  const std::vector<std::string> passes = declared_passes();
  EXPECT_EQ(passes.size() + 1, steps().size()) << "steps() must match passes.h";
  for (const std::string& pass : passes) {
    ASSERT_TRUE(steps().contains(pass)) << "add " << pass << " to steps()";
    const std::set<fs::path> inputs = inputs_of(pass);
    EXPECT_FALSE(inputs.empty()) << pass << " has no test: add one in tests/unit/passes/cases/" << pass;
    for (const fs::path& input : inputs) check_case(pass, input);
  }
  for (const fs::path& folder : fs::directory_iterator(source("tests/unit/passes/cases")))
    EXPECT_EQ(std::ranges::count(passes, folder.filename().string()), 1) << folder << " belongs to no pass";
}

}  // namespace
}  // namespace hkc::test::cases
