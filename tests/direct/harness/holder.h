// programs/subject.cpp under hkc, on the direct path unless `env` says otherwise.
#pragma once

#include <optional>
#include <string>

#include "tests/scenarios/harness/sweep.h"

namespace hkc::test {

// Whatever goes wrong fail()s.
class Holder {
 public:
  // A `launcher` goes in front of the program's path.
  explicit Holder(const Environment& env, TempDir::Place place = TempDir::Place::memory,
                  std::vector<std::string> launcher = {});

  // The answer, which is "ok", a figure, or what was wrong.
  std::string ask(const std::string& command);
  // The same, where it must be "ok".
  void order(const std::string& command);

  // hkc's answer to a request for a checkpoint.
  Outcome request();
  // The same, where it must be an image.
  std::string checkpoint();

  // Ends the current process's input and waits for it.
  Outcome finish();
  // The same for one that ends by itself.
  Outcome await_end();
  void restart(const std::string& image, const Environment& env = {}, std::vector<std::string> launcher = {});

  Child& process() { return *child_; }
  const TempDir& folder() const { return folder_; }

 private:
  TempDir folder_;
  Environment device_;
  std::optional<Child> child_;
};

}  // namespace hkc::test
