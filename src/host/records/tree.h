// What an image of several processes holds beyond the records of each. Later releases must read it: see
// src/base/codec.h before changing anything.
//
// The image has one table of descriptors (files.h), as if a single process had held them all. The root's are
// there under their own numbers. Each member that lives has a description and memory of its own (process.h).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/codec.h"
#include "src/sys/text.h"

namespace hkc::host {

// An encoded Tree. An image of one process has none.
inline constexpr std::string_view kTreeSection = "tree";
inline constexpr size_t kMostMembers = 4096;

// The root's sections have the names that a single process's have.
inline sys::FixedText<48> section_of_member(std::string_view section, size_t index) {
  return index == 0 ? sys::FixedText<48>("{}", section) : sys::FixedText<48>("{}.{}", section, index);
}

struct Placement {
  int number = 0;  // In the member.
  int source = 0;  // In the table.

  void fields(auto& io) { io(number, source); }
};

struct PageRange {
  uint64_t start = 0;
  uint64_t size = 0;

  bool meets(const PageRange& other) const {
    return start < other.start + other.size && other.start < start + size;
  }
  void fields(auto& io) { io(start, size); }
};

// Pages of one mapping that are in an earlier member's memory section. No two of a member have the same
// source.
struct Twin {
  PageRange range;
  uint32_t member = 0;
  uint64_t source = 0;

  void fields(auto& io) { io(range, member, source); }
};

struct CpuTicks {
  uint64_t user = 0;
  uint64_t system = 0;

  void fields(auto& io) { io(user, system); }
};

// As in /proc/PID/stat.
struct ProcessTimes {
  uint64_t start = 0;
  CpuTicks own;
  CpuTicks children;

  void fields(auto& io) { io(start, own, children); }
};

// Ids are those that the job sees.
struct Member {
  enum class State : uint8_t {
    running,
    stopped,   // As by SIGSTOP.
    ended,     // A zombie.
    left_out,  // A helper that was running, and comes back as having exited.
  };

  int32_t pid = 0;
  int32_t parent = 0;  // 0 for the root and for an orphan.
  int32_t group = 0;
  int32_t session = 0;
  State state = State::running;
  int32_t status = 0;  // What wait() gives for one that has ended.
  std::string name;
  std::string command;  // Its start, for people.

  // These are for one that lives.
  uint32_t umask = 0;
  int directory = 0;  // In the table.
  std::vector<Placement> descriptors;
  std::string own_descriptions;  // An encoded list of those that only it can finish, under its own numbers.
  // Pages that are not in its memory section, since its parent has the same at the same addresses. In order.
  std::vector<PageRange> inherited;
  std::vector<Twin> twins;  // In order.

  ProcessTimes times;

  bool lives() const { return state == State::running || state == State::stopped; }
  void fields(auto& io) {
    io(pid, parent, group, session, state, status, name, command, umask, directory, descriptors,
       own_descriptions, inherited, twins, times);
  }
};
constexpr Member::State last_value(Member::State) { return Member::State::left_out; }

struct Tree {
  std::vector<Member> members;  // The root comes first.
  int32_t last_pid = 0;         // At least the highest id that the job has used.

  void fields(auto& io) { io(members, last_pid); }
};

// Among hkc-restart's HandOver::values for a member. The library writes a byte to the first descriptor when
// it is ready, and lets the program run when it has read one.
inline constexpr const char* kStartLineKey = "start_line";
inline constexpr char kReadyAtStartLine = 'r';
// For each member: its pid, its parent, and the five numbers of its times.
inline constexpr const char* kTimesKey = "times";
inline constexpr const char* kLastPidKey = "last_pid";
// Without namespaces: what to add to the monotonic and the boot clock, as two unsigned numbers.
inline constexpr const char* kClockOffsetsKey = "clock_offsets";
// "GROUP SESSION" of the root, as in its Member; then the same of the new root, as the kernel has them.
inline constexpr const char* kRootsGroupKey = "roots_group";
// "STREAM DEVICE INODE": what hkc-restart has put in the place of one of the launcher's standard streams.
inline constexpr const char* kStreamKey = "stream";

}  // namespace hkc::host
