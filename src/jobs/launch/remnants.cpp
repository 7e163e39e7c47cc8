#include "src/jobs/launch/remnants.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "src/control/client.h"
#include "src/host/stopped/common/family.h"
#include "src/sys/job_mark.h"

namespace hkc::jobs {
namespace {

using Clock = std::chrono::steady_clock;

bool is_running(pid_t pid) {
  const std::optional<host::ProcessFacts> facts = pid == 0 ? std::nullopt : host::facts_of(pid);
  return facts && !facts->has_ended();
}

std::vector<pid_t> find_remnants(const std::vector<NotedMark>& marks) {
  const std::string boot = NotedMark::own().boot;
  std::vector<pid_t> found;
  for (const auto& [parent, pid] : control::family_tree()) {
    const sys::JobMark mark = sys::JobMark::of(pid);
    // This process may itself be one of them. A root that is a zombie still has its mark.
    if (mark == sys::JobMark::own() || std::ranges::count(marks, NotedMark{boot, mark.value()}) == 0)
      continue;
    if (is_running(pid) && !is_running(mark.live_root())) found.push_back(pid);
  }
  return found;
}

}  // namespace

void ask_to_end(const std::vector<pid_t>& processes, Clock::time_point deadline) {
  std::vector<control::Call> calls;
  for (const pid_t pid : processes) {
    const Result<std::optional<control::Endpoint>> endpoint = control::find_endpoint(pid);
    if (!endpoint || !*endpoint) continue;
    if (Result<control::Call> call = control::Call::send(**endpoint, control::Verb::end))
      calls.push_back(std::move(*call));
  }
  const auto give_up_if_late = [&] {
    if (Clock::now() > deadline) fail(error("it does not end"));
  };
  for (const control::Call& call : calls)
    static_cast<void>(attempt([&] { return !call.await(give_up_if_late); }));
}

size_t end_remnants(const std::vector<NotedMark>& marks, std::chrono::milliseconds patience) {
  std::vector<pid_t> left = find_remnants(marks);
  const size_t count = left.size();
  ask_to_end(left, Clock::now() + patience);
  // Any of them may start another meanwhile.
  for (const auto deadline = Clock::now() + patience;
       !(left = find_remnants(marks)).empty() && Clock::now() < deadline;) {
    for (const pid_t pid : left) kill(pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return count;
}

}  // namespace hkc::jobs
