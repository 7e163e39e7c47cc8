// Each way to change a file works as it does without hkc, and is undone by a restart.
#include <sys/stat.h>

#include "src/base/hash.h"
#include "tests/hooks/job.h"

namespace hkc::test {
namespace {

using Tree = std::map<std::string, std::string>;

// A file's modification time counts only as far as it is the one that change_files has prepared.
Tree tree_of(const std::string& folder) {
  Tree tree;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    struct stat status{};
    lstat(entry.path().c_str(), &status);
    std::string state = fmt::format("mode {:o}", status.st_mode);
    if (S_ISREG(status.st_mode)) {
      state +=
          fmt::format(", {} bytes, {}, {}", status.st_size, hash_bytes(read_file(entry.path()).value()).hex(),
                      status.st_mtime == 1 ? "untouched" : "touched");
    }
    tree[entry.path().lexically_relative(folder)] = state;
  }
  return tree;
}

std::string differences(const Tree& expected, Tree found) {
  std::string text;
  for (const auto& [name, state] : expected) {
    if (found[name] != state) text += fmt::format("{}: \"{}\", not \"{}\"\n", name, found[name], state);
    found.erase(name);
  }
  for (const auto& [name, state] : found) text += name + " is left\n";
  return text;
}

class EveryChange : public HookedJob {
 protected:
  static Tree changed_without_hkc() {
    const TempDir plain;
    for (const char* part : {"prepare", "change"}) {
      const Outcome outcome = run({{built("programs/change_files"), part}, {}, plain.path()});
      EXPECT_EQ(outcome.status, 0) << outcome.err;
    }
    return tree_of(plain.path());
  }

  void expect_undone(const std::string& line) {
    checkpoint();
    const Tree before = tree_of(folder_);
    ASSERT_EQ(order(line), 0) << finish().err;
    EXPECT_EQ(differences(changed_without_hkc(), tree_of(folder_)), "");
    const Outcome restarted = kill_and_restart();
    ASSERT_EQ(restarted.status, 0) << restarted.err;
    EXPECT_EQ(differences(before, tree_of(folder_)), "");
  }
};

TEST_F(EveryChange, OfTheProgramIsUndone) {
  start({built("programs/change_files")});
  expect_undone("");
}

TEST_F(EveryChange, OfAChildIsUndone) {
  ASSERT_EQ(run({{built("programs/change_files"), "prepare"}, {}, folder_}).status, 0);
  start();
  expect_undone("system '" + built("programs/change_files") + "' change 2>/dev/null");
}

}  // namespace
}  // namespace hkc::test
