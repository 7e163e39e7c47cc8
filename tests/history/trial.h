// One run of programs/random_changes, with checkpoints, kills and restarts at random.
//
// The seed decides the changes and the events. Some events come at an exact step, and others after a random
// delay, so those may land elsewhere when a trial is repeated.
#pragma once

#include <chrono>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/history/tree.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {

struct Counts {
  unsigned refused = 0;  // Trials that ended at one of hkc's known limits.
  unsigned checkpoints = 0;
  unsigned kills = 0;
  unsigned kills_in_restart = 0;
  unsigned kills_in_undo = 0;
  unsigned older_images = 0;
  unsigned fresh_starts = 0;
};

class Trial {
 public:
  // `steps` has a bit for each change that is made.
  Trial(uint64_t seed, uint64_t steps, Counts& counts);

  // Empty if the tree ends as in an undisturbed run. Otherwise the fault, and all that led to it.
  std::string run();

 private:
  using Words = std::vector<std::string>;

  unsigned pick(unsigned count) { return random_() % count; }
  void note(const std::string& event) { events_ += event + "\n"; }
  Words program() const;
  Words images() const;

  void disturb();
  void start(Words command, Environment env = {});
  void go_on(bool wait);
  void pause(std::chrono::microseconds longest);
  void write_beside();
  void checkpoint();
  void kill_all();
  void restart();
  bool survives(const Words& restart);
  bool survives_fault(const Words& restart, bool is_error);
  void finish();

  const uint64_t seed_;
  const uint64_t steps_;
  Counts& counts_;
  std::mt19937_64 random_;
  const TempDir folder_{TempDir::Place::memory};
  std::optional<SecondWriter> other_;
  std::optional<Child> job_;
  Environment env_;
  Words resume_;  // Empty unless the job was started with --resume.
  unsigned target_ = 0;
  bool is_half_undone_ = false;  // Perhaps, by a restart that was killed.
  std::string events_;
};

}  // namespace hkc::test
