// A job in a scratch folder of its own, under `hkc run --supervise --vote` on softgpu.
#pragma once

#include <gtest/gtest.h>

#include <sstream>

#include "src/base/file.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

using Words = std::vector<std::string>;

inline Words lines_with(const std::string& text, std::string_view part) {
  Words found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(part) != std::string::npos) found.push_back(line);
  }
  return found;
}

inline Words voted(Words words = {}) {
  words.insert(words.begin(), built("programs/voted"));
  return words;
}

class VotedJob {
 public:
  // The file `passes` is to outlast every restart.
  Command command(const Words& flags, const Words& program, Environment env = {}) const {
    Words argv{built("bin/hkc"),       "run",     "--softgpu",  "--backoff=0",
               "--leave-alone=passes", "--job=j", "--supervise"};
    argv.insert(argv.end(), flags.begin(), flags.end());
    argv.emplace_back("--");
    argv.insert(argv.end(), program.begin(), program.end());
    return {argv, std::move(env), folder_.path()};
  }
  Outcome vote(const Words& program, Environment env = {}) const {
    return run(command({"--vote"}, program, std::move(env)));
  }
  Outcome without_hkc(const Words& program, Environment env = {}) const {
    env["LD_LIBRARY_PATH"] = built("lib/softgpu");
    return run({program, env, folder_.path()});
  }

  std::string path(std::string_view name) const { return folder_ / name; }
  // Empty if there is none.
  std::string file(std::string_view name) const {
    const Result<std::string> text = read_file(path(name));
    return text ? *text : "";
  }
  std::string failures() const { return file("hkc-images/failures.jsonl"); }
  std::string listing() const { return run({{built("bin/hkc"), "list"}, {}, folder_.path()}).out; }

 private:
  TempDir folder_{TempDir::Place::memory};
};

}  // namespace hkc::test
