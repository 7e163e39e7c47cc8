#include "tools/hkc/requests/ask.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <deque>
#include <filesystem>
#include <thread>

#include "src/base/log.h"
#include "src/base/progress.h"
#include "src/base/settings/values.h"
#include "src/host/stopped/common/family.h"
#include "src/ids/ids.h"

namespace hkc::cli {
namespace {

using control::Endpoint;
using namespace std::chrono_literals;

// Only worth waiting for if it is on its way to listening.
std::chrono::seconds patience_for(pid_t pid) {
  std::error_code ignored;
  const std::string name =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), ignored).filename();
  if (name == "hkc-restart") return 10min;
  const Result<std::string> environment = read_file(fmt::format("/proc/{}/environ", pid));
  return name == "hkc" || (environment && environment->find("libhkc.so") != std::string::npos) ? 5s : 1s;
}

// A script is saved with the tasks of its steps, which run beside it.
std::vector<Endpoint> without_tasks(std::vector<Endpoint> programs) {
  const auto is_task = [](const Endpoint& program) {
    for (auto facts = host::facts_of(program.pid); facts; facts = host::facts_of(facts->parent)) {
      if (facts->name.view() == "hkc-task") return true;
    }
    return false;
  };
  if (!std::ranges::all_of(programs, is_task)) std::erase_if(programs, is_task);
  return programs;
}

std::vector<Endpoint> find_programs(pid_t pid, ProgressBar& bar) {
  const auto start = std::chrono::steady_clock::now();
  for (auto pause = 5ms;; pause = std::min(2 * pause, 200ms)) {
    if (const std::optional<Endpoint> own = control::find_endpoint(control::root_of(pid)).value())
      return {*own};
    if (std::vector<Endpoint> below = control::find_descendants(pid); !below.empty()) return below;
    if (std::chrono::steady_clock::now() - start > patience_for(pid)) {
      fail(error("process {} does not run under hkc", pid)
               .advise("start the program with 'hkc run' or LD_PRELOAD=libhkc.so"));
    }
    bar.update(0, 0);
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

Option pid_operand() { return {"PID", "", "Any process of the job, its mpirun or its hkc-restart", true}; }

int ask(const Arguments& arguments, control::Verb verb, const std::string& refusal,
        const std::function<void(const Endpoint&, const std::string&)>& show, std::string_view argument) {
  const unsigned pid = parse_count(arguments["PID"]).value_or(0);
  if (pid == 0 || pid > INT_MAX) {
    log_error("'{}' is not a process id", arguments["PID"]);
    return kExitUsage;
  }
  // This command may run in a job that has virtual ids.
  const pid_t real_pid = ids::as_real(static_cast<pid_t>(pid));
  ProgressBar bar(fmt::format("waiting for process {}", pid));
  std::deque<std::pair<Endpoint, control::Call>> calls;
  const auto call = [&](const std::vector<Endpoint>& programs) {
    if (programs.empty()) fail(error("the program under process {} has ended", pid));
    for (const Endpoint& program : programs)
      calls.emplace_back(program, control::Call::send(program, verb, argument).value());
  };
  int status = 0;
  const std::vector<Endpoint> found = find_programs(real_pid, bar);
  for (call(verb == control::Verb::status ? found : without_tasks(found)); !calls.empty();
       calls.pop_front()) {
    const auto& [callee, pending] = calls.front();
    const Result<control::Reply> reply = pending.await([&] { bar.update(0, 0); });
    bar.clear();
    if (reply && reply->answer == control::Answer::wrapper) {
      call(control::find_descendants(callee.pid));
    } else if (reply && reply->answer == control::Answer::done) {
      show(callee, reply->text);
      // Each member that uses CUDA knows its own kernels.
      if (verb == control::Verb::status) {
        for (const Endpoint& member : control::find_descendants(callee.pid)) {
          if (auto asked = control::Call::send(member, verb)) calls.emplace_back(member, std::move(*asked));
        }
      }
    } else {
      log_error("{}: {}", refusal, reply ? reply->text : reply.error().message());
      status = kExitNo;
    }
  }
  return status;
}

}  // namespace hkc::cli
