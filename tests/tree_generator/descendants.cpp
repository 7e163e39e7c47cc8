#include "tests/tree_generator/descendants.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace hkc::test {
namespace {

std::string first_line_of(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

std::vector<std::string> threads_of(pid_t pid) {
  std::vector<std::string> folders;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/task", pid), gone), end; entry != end;
       entry.increment(gone))
    folders.push_back(entry->path());
  return folders;
}

void add_children(pid_t parent, std::vector<pid_t>& found) {
  for (const std::string& thread : threads_of(parent)) {
    std::istringstream children(first_line_of(thread + "/children"));
    for (pid_t child = 0; children >> child;) found.push_back(child);
  }
}

}  // namespace

std::vector<pid_t> descendants() {
  std::vector<pid_t> found;
  add_children(getpid(), found);
  for (size_t index = 0; index < found.size(); ++index) add_children(found[index], found);
  return found;
}

std::string describe_descendants() {
  std::string text;
  for (const pid_t pid : descendants()) {
    for (const std::string& thread : threads_of(pid)) {
      text += fmt::format("  {}: {:.50} in {} {:.40}\n", pid, first_line_of(thread + "/stat"),
                          first_line_of(thread + "/wchan"), first_line_of(thread + "/syscall"));
    }
  }
  return text;
}

void kill_descendants(pid_t spared) {
  for (std::vector<pid_t> all; !(all = descendants()).empty();) {
    for (const int number : {SIGSTOP, SIGKILL}) {
      for (const pid_t pid : all) kill(pid, number);
    }
    siginfo_t ended{};
    for (const pid_t pid : all)
      waitid(P_PID, pid, &ended, WEXITED | __WALL | WNOHANG | (pid == spared ? WNOWAIT : 0));
    if (all == std::vector{spared} && ended.si_pid == spared && descendants() == all) return;
    usleep(200);
  }
}

}  // namespace hkc::test
