#include "src/base/process/drawing.h"

#include "src/base/log.h"

namespace hkc {

std::vector<std::string> draw_process_tree(std::span<const DrawnProcess> processes) {
  constexpr size_t kLongestCommand = 72;
  constexpr unsigned kDeepest = 24;
  std::vector<std::string> lines(processes.size());
  // From the last line up, so that each knows at which depths a branch goes on below it.
  std::vector<bool> goes_on;
  for (size_t index = processes.size(); index-- > 0;) {
    const DrawnProcess& process = processes[index];
    const unsigned depth = std::min(process.depth, kDeepest);
    goes_on.resize(depth + 1);
    std::string& line = lines[index];
    for (unsigned level = 1; level < depth; ++level) line += goes_on[level] ? "|  " : "   ";
    if (depth > 0) line += goes_on[depth] ? "|- " : "`- ";
    goes_on[depth] = true;
    const bool is_cut = process.command.size() > kLongestCommand;
    line += fmt::format("{} {}{}", process.pid, printable(process.command.substr(0, kLongestCommand)),
                        is_cut ? "..." : "");
    if (!process.note.empty()) line += fmt::format(" ({})", process.note);
    if (depth == 0 && index > 0) line += " (an orphan)";
  }
  return lines;
}

}  // namespace hkc
