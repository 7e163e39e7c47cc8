#include "tools/hkc/doctor/hang.h"

#include <fcntl.h>

#include <filesystem>
#include <future>
#include <thread>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/control/client.h"

namespace hkc::doctor {
namespace {

// The debug log has "calling NAME" before each of the driver's checkpoint calls, and "NAME took" after it.
std::string unfinished_call(const std::string& output) {
  constexpr std::string_view kCalling = ": calling ";
  const size_t at = output.rfind(kCalling);
  if (at == std::string::npos) return "";
  const size_t start = at + kCalling.size();
  const std::string call = output.substr(start, output.find('\n', start) - start);
  return output.find(call + " took", start) == std::string::npos ? call : "";
}

std::vector<pid_t> with_descendants(const std::vector<StuckProcess>& processes) {
  const std::multimap<pid_t, pid_t> tree = control::family_tree();
  std::vector<pid_t> pids;
  pids.reserve(processes.size());
  for (const StuckProcess& process : processes) pids.push_back(process.pid);
  for (size_t i = 0; i < pids.size(); ++i) {
    for (auto [child, end] = tree.equal_range(pids[i]); child != end; ++child) pids.push_back(child->second);
  }
  return pids;
}

void dump_process(int out, pid_t pid) {
  const auto put = [&](const std::string& text) { static_cast<void>(write_all(out, text)); };
  const auto copy = [&](const std::string& path) {
    const Result<std::string> text = read_file(path);
    put(fmt::format("--- {}\n{}\n", path, text ? *text : text.error().what));
  };
  const auto names_in = [](const std::string& path) {
    const Result<std::vector<std::string>> names = list_directory(path);
    return names ? *names : std::vector<std::string>();
  };
  const std::string process = fmt::format("/proc/{}", pid);
  copy(process + "/status");
  for (const std::string& thread : names_in(process + "/task")) {
    for (const char* file : {"stat", "wchan", "syscall", "stack"})
      copy(fmt::format("{}/task/{}/{}", process, thread, file));
  }
  put(fmt::format("--- {}/fd\n", process));
  for (const std::string& fd : names_in(process + "/fd")) {
    std::error_code ignored;
    put(fmt::format("{} {}\n", fd,
                    std::filesystem::read_symlink(fmt::format("{}/fd/{}", process, fd), ignored).string()));
  }
  copy(process + "/maps");
}

// On a thread of its own, since reading /proc can itself block on a process that is stuck in the kernel.
Status dump(const std::vector<StuckProcess>& processes, const std::string& path) {
  Result<Fd> file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file) return file.error();
  std::packaged_task<void()> task([processes, out = std::move(*file)] {
    for (const StuckProcess& process : processes) {
      static_cast<void>(
          write_all(out.get(), fmt::format("--- the output of {}\n{}", process.pid, process.output)));
    }
    for (const pid_t pid : with_descendants(processes)) dump_process(out.get(), pid);
  });
  const std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  done.wait_for(std::chrono::seconds(5));
  return {};
}

}  // namespace

Error describe_hang(const std::vector<StuckProcess>& processes, std::chrono::milliseconds patience,
                    const std::string& folder) {
  std::string call;
  std::string pids;
  for (const StuckProcess& process : processes) {
    if (call.empty()) call = unfinished_call(process.output);
    pids += fmt::format("{}{}", pids.empty() ? "" : ", ", process.pid);
  }
  const std::string path = folder + "/hang.txt";
  const Status dumped = dump(processes, path);
  const double seconds = std::chrono::duration<double>(patience).count();
  const Error why = call.empty() ? error("a test program hangs: it got no further in {} s", seconds)
                                 : error("the driver hangs: {} has not returned in {} s", call, seconds);
  return why.advise(fmt::format(
      "don't kill what is left running (pid {}), since that can hang the machine; {}; if the machine is only "
      "slow, raise --patience",
      pids, dumped ? "try another node or driver, and report it with " + path : dumped.error().what));
}

}  // namespace hkc::doctor
