#include "src/jobs/steps/protocol.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <set>

#include "src/jobs/name.h"
#include "src/store/sets.h"
#include "src/sys/steps/names.h"
#include "src/sys/syscall.h"

namespace hkc::jobs::steps {

std::string job_of_tasks(const std::string& job) { return job + std::string(store::kStepMark); }

bool is_in_task() {
  static const bool answer = !environment_value(sys::kTaskVariable).empty();
  return answer;
}

Words runs_in(const Record& record) {
  std::set<std::string> runs;
  for (const SavedStep& step : record.steps) {
    for (const SavedTask& task : step.tasks) runs.insert(task.run);
  }
  return {runs.begin(), runs.end()};
}

// By system calls where the hooks would show a restarted process its old paths and numbers.
Inheritance own_inheritance() {
  Inheritance own;
  for (char** entry = environ; *entry != nullptr; ++entry) own.environment.emplace_back(*entry);
  if (std::array<char, PATH_MAX> folder{}; sys::call(SYS_getcwd, folder.data(), folder.size()) > 0)
    own.folder = folder.data();
  own.umask = umask(0);
  umask(own.umask);
  for (uint32_t resource = 0; resource < RLIM_NLIMITS; ++resource) {
    // That one holds the job's mark.
    if (rlimit limit{}; resource != RLIMIT_LOCKS && sys::call(SYS_prlimit64, 0, resource, 0, &limit) == 0)
      own.limits.push_back({resource, limit.rlim_cur});
  }
  own.nice = getpriority(PRIO_PROCESS, 0);
  if (cpu_set_t cpus; sched_getaffinity(0, sizeof cpus, &cpus) == 0)
    own.cpus.assign(reinterpret_cast<const char*>(&cpus), sizeof cpus);
  return own;
}

std::string own_root() {
  struct stat status{};
  sys::call(SYS_stat, "/", &status);
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace hkc::jobs::steps
