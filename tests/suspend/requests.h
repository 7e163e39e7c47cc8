// What the tests of `hkc suspend` and of notices share.
#pragma once

#include <string>
#include <vector>

#include "tests/direct/harness/holder.h"

namespace hkc::test {

// `hkc WORDS... PID`.
inline Command hkc_command(std::vector<std::string> words, const Child& job, const Environment& env = {}) {
  words.insert(words.begin(), built("bin/hkc"));
  words.push_back(std::to_string(job.pid()));
  return {words, env};
}

// Its output. It must succeed.
inline std::string must_ask(const std::vector<std::string>& words, const Child& job,
                            const Environment& env = {}) {
  const Outcome outcome = run(hkc_command(words, job, env));
  if (outcome.status != 0) fail(error("hkc {} failed: {}", words[0], outcome.err));
  return outcome.out;
}

}  // namespace hkc::test
