// What every process of a random job has.
//
// A job is made of scenes. A scene starts children, shares something with them, checks what it sees, and
// waits for them. At its interludes, each of its processes may play a whole further scene. So any scene can
// be nested in any other, and whatever inherits a scene's descriptors has ended before that scene goes on.
//
// Each process draws from a generator of its own, which its parent seeds. The notes in the job's journal are
// therefore the same in every run, apart from their order. Only one thread of a process acts at a time.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <source_location>
#include <string>
#include <vector>

namespace random_tree {

using Place = std::source_location;

uint64_t mix(uint64_t value);
// From 0 to count - 1.
int pick(int count);
inline bool coin() { return pick(2) == 0; }
// For a file, the same in every run.
std::string new_name();

// The one of hkc's two signals that this job may use for itself. Linux merges two signals of a number, so the
// test then makes its requests with the other.
int claimed_signal();

void note(const std::string& text);
// These print a line that starts with "wrong: ", and exit.
void expect(bool holds, const char* what, Place place = Place::current());
void expect_equal(long found, long wanted, const char* what, Place place = Place::current());
template <class Result>
Result must(Result result, Place place = Place::current()) {
  expect(result != Result(-1), "a call succeeds", place);
  return result;
}

// Where the test may hold this process. Afterwards it checks its ids, directory and umask.
void step();
void interlude();
// These change what step() checks.
void join_group(pid_t leader);
void start_session();
void move_house();
// For a process whose parent is about to end.
void forget_parent();

// Prints "at MOMENT" again and again, until the test lets that moment pass. Meanwhile it sleeps, or starts
// and ends processes or threads as fast as it can.
void hold(int moment);

// A role's arguments are numbers, so that they can cross an exec. It returns an exit status.
using Arguments = std::array<int, 6>;
using Role = int (*)(const Arguments&);

// By fork, or by one of several ways to exec.
pid_t start(Role role, const Arguments& arguments);
pid_t start_by_fork(const std::function<int()>& role);
// A shell's command for it.
std::string command_for(Role role, const Arguments& arguments);
// This process goes on as that role, in a new program.
[[noreturn]] void exec_into(Role role, const Arguments& arguments);
void expect_end(pid_t child, int status = 0, Place place = Place::current());

// For main(). The first returns the number of the last moment.
int begin_job(uint64_t seed);
int play_role(char** words);
bool has_scenes_left();
uint64_t steps_taken();

// A pipe by which one process tells another to go on.
struct Cue {
  Cue();
  Cue(const Cue&) = delete;
  Cue& operator=(const Cue&) = delete;
  ~Cue();

  int reader = -1;
  int writer = -1;
};
void give(int writer, Place place = Place::current());
void take(int reader, Place place = Place::current());

}  // namespace random_tree
