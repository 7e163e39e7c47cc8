// programs/subject.cpp under hkc, in a folder of its own.
#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

using Words = std::vector<std::string>;

Outcome hkc(Words arguments, const Environment& env = {}, const std::string& cwd = "");
size_t count_lines(const std::string& text, std::string_view containing);

class SubjectTest : public testing::Test {
 protected:
  // Each returns once the subject answers, and makes it the current process. `before` goes in front of its
  // path.
  void start(Environment env = {}, Words before = {});
  void restart(const std::string& image, const Environment& env = {});

  long ask(const std::string& command);
  // The least of a few answers, once the checkpoint thread has put away what its last checkpoint used.
  long settled(const std::string& measure);
  Outcome finish();
  std::string pid() const { return std::to_string(child_->pid()); }

  // By `hkc checkpoint`. Returns the image's path.
  std::string checkpoint();
  // Sends the signal, and returns while the image is being written.
  void begin_checkpoint();
  // The path in the next line that says an image is safe.
  std::string await_saved();
  // The sequence numbers of the images in `folder`, by default the usual one. Any other file is 0,
  // except for a run's lock and its file history.
  std::vector<unsigned> images(const std::string& folder = "") const;

  TempDir folder_{TempDir::Place::memory};
  std::optional<Child> child_;
};

}  // namespace hkc::test
