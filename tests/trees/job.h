// A job under `hkc run`, in a folder of its own.
#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

using Words = std::vector<std::string>;

Words shape(const std::string& name);
// In `text`, $0 is the folder of the tests' programs.
Words script(const std::string& text);
// The part of a script that waits for the test.
inline const std::string kAnswer = "while read -r; do echo alive; done; ";

class JobTest : public testing::Test {
 protected:
  JobTest();

  void start(const Words& words, const Environment& env = {});
  // Returns once the restarted root has answered a line with "alive".
  void restart(const std::string& image, const Environment& env = {});
  // Ends its input.
  Outcome finish();

  Outcome hkc(const Words& arguments) const;
  std::string pid() const { return std::to_string(child_->pid()); }
  // Returns the image's path.
  std::string checkpoint(const Words& flags = {});
  // The same, after which the job has exited.
  std::string checkpoint_and_exit();
  std::string contents(const std::string& name) const;

  // Kinds of process_machine, which all commands run under.
  Words machine_;
  TempDir folder_{TempDir::Place::memory};
  std::optional<Child> child_;

 private:
  Command command(const std::string& program, const Words& arguments, Environment env) const;
};

}  // namespace hkc::test
