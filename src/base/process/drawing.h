// A tree of processes, for people.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hkc {

struct DrawnProcess {
  unsigned depth = 0;  // 0 for the root, and for an orphan.
  pid_t pid = 0;
  std::string command;
  std::string_view note = {};
};

// One line for each. A parent must be followed by its descendants.
std::vector<std::string> draw_process_tree(std::span<const DrawnProcess> processes);

}  // namespace hkc
