// One job of programs/random_tree, run undisturbed, and then with checkpoints, kills and restarts.
//
// The seed decides the job, the steps at which one of its processes is held, and what is done there. The
// other processes run on, so a repeated trial may catch them elsewhere.
#pragma once

#include <optional>
#include <random>
#include <string>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

struct Counts {
  unsigned checkpoints = 0;
  unsigned refusals = 0;  // Of a family that no order of forks can make again.
  unsigned restarts = 0;
};

class Trial {
 public:
  Trial(uint64_t seed, Counts& counts) : seed_(seed), counts_(counts), random_(seed) {}

  // Empty if the job ends as its undisturbed run does. Otherwise the fault, and all that led to it.
  std::string run();

 private:
  unsigned pick(unsigned count) { return random_() % count; }
  void note(const std::string& event) { events_ += event + "\n"; }
  Command job_in(const std::string& name) const;
  std::string journal_in(const std::string& name) const;

  void compare_runs();
  bool disturb_at(unsigned moment);
  std::string await(std::string_view start);
  void let_pass(unsigned moment) const;
  void pause();
  void request(int signal);
  bool await_checkpoint();
  void restart();

  const uint64_t seed_;
  Counts& counts_;
  std::mt19937_64 random_;
  const TempDir folder_{TempDir::Place::memory};
  std::optional<Child> job_;
  int jobs_signal_ = 0;  // One of hkc's, which the job sends for its own ends.
  bool has_image_ = false;
  std::string events_;
};

}  // namespace hkc::test
