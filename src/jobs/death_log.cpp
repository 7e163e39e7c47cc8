#include "src/jobs/death_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <sstream>

#include "src/base/file.h"
#include "src/sys/fd_turns.h"
#include "src/sys/syscall.h"

namespace hkc::jobs {

bool is_violent(int signal) {
  return std::ranges::count(std::array{SIGKILL, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}, signal) != 0;
}

void DeathLog::append(std::string_view line) const {
  const long fd = sys::make_high([&] {
    return static_cast<int>(
        sys::call(SYS_open, path_.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  });
  if (fd < 0) return;
  sys::call(SYS_write, fd, line.data(), line.size());
  sys::call(SYS_close, fd);
}

void DeathLog::note_death(pid_t pid, int signal) const {
  append(sys::FixedText<64>("died {} {}\n", pid, signal).view());
}

void DeathLog::note_kill(pid_t target) const { append(sys::FixedText<64>("kill {}\n", target).view()); }

void DeathLog::note_checkpoint(uint64_t created_ns) const {
  append(sys::FixedText<64>("checkpoint {}\n", created_ns).view());
}

void DeathLog::begin() const {
  static_cast<void>(open_file(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW));
}

void DeathLog::end() const { unlink(path_.c_str()); }

std::vector<Death> DeathLog::read() const {
  const Result<std::string> text = read_file(path_.c_str());
  std::vector<Death> deaths;
  std::set<pid_t> killed;
  bool has_killed_many = false;  // Since the last checkpoint, by a call that does not name its victims.
  uint64_t last_checkpoint_ns = 0;
  std::istringstream lines(text ? *text : "");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    Death death{.last_checkpoint_ns = last_checkpoint_ns};
    words >> kind;
    if (kind == "checkpoint" && words >> last_checkpoint_ns) has_killed_many = false;
    if (kind == "kill" && words >> death.pid) {
      killed.insert(death.pid);
      has_killed_many |= death.pid <= 0;
    }
    if (kind != "died" || !(words >> death.pid >> death.signal)) continue;
    if (death.signal != SIGKILL || !(has_killed_many || killed.contains(death.pid))) deaths.push_back(death);
  }
  return deaths;
}

}  // namespace hkc::jobs
