#include "src/audit/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>

#include "src/audit/cupti.h"
#include "src/base/file.h"
#include "src/base/log.h"

namespace hkc::audit {
namespace {

constexpr size_t kMostUnwritten = 1 << 16;

struct Journal {
  const pid_t pid = getpid();
  std::string path;
  std::mutex mutex;
  std::string unwritten;
  std::map<std::string, uint64_t, std::less<>> launches;
  bool driver_started = false;
  bool closed = false;

  // By name each time, since the app may close any descriptor.
  void write_out() {
    const Status written = attempt([&] {
      if (!closed) write_all(open_file(path, O_WRONLY | O_APPEND).value().get(), unwritten).value();
    });
    unwritten.clear();
    if (written) return;
    closed = true;
    log_error("the audit ends here: {}", written.error().message());
  }
};

// Never destroyed: CUPTI's thread outlives exit handlers.
Journal* journal = nullptr;

void append(std::string_view lines) {
  const std::lock_guard lock(journal->mutex);
  journal->unwritten += lines;
  journal->write_out();
}

void finish() {
  if (getpid() != journal->pid || journal->closed) return;
  flush_cupti();
  const std::lock_guard lock(journal->mutex);
  for (const auto& [kernel, count] : journal->launches)
    journal->unwritten += fmt::format("launched\t{}\t{}\n", printable(kernel), count);
  journal->unwritten += "end\n";
  journal->write_out();
  journal->closed = true;
}

// Exit handlers run last to first, and CUPTI must be flushed before the driver's own.
void finish_before_driver() {
  if (!std::exchange(journal->driver_started, true)) std::atexit(finish);
}

}  // namespace

void start_if_requested() {
  const char* folder = getenv(kFolderVariable);
  if (folder == nullptr) return;
  std::string path = std::string(folder) + "/XXXXXX";
  if (!Fd(mkostemp(path.data(), O_CLOEXEC)))
    return log_error("{}", os_error("this process is not audited: can't write to {}", folder).message());
  journal = new Journal{.path = path};
  const std::string wanted = getenv(kCuptiVariable) != nullptr ? getenv(kCuptiVariable) : "";
  append(fmt::format("process\t{}\t{}\n", getpid(), printable(program_invocation_short_name)));
  if (getenv(kNoCuptiVariable) == nullptr) {
    const Result<std::string> cupti = start_cupti(wanted, append);
    append(cupti ? "cupti\t" + printable(*cupti) + "\n"
                 : "no-cupti\t" + printable(cupti.error().message()) + "\n");
  }
  std::atexit(finish);
  detail::started = true;
}

void note_launch(const HookedLaunch& launch) {
  const std::lock_guard lock(journal->mutex);
  finish_before_driver();
  if (const auto known = journal->launches.find(launch.kernel); known != journal->launches.end()) {
    ++known->second;
    return;
  }
  journal->launches.emplace(launch.kernel, 1);
  journal->unwritten +=
      fmt::format("gpu\t{}\t{}\t{}\nplan\t{}\t{}\t{}\n", launch.multiprocessors, launch.threads, launch.ctas,
                  printable(launch.kernel), launch.freeze, printable(launch.reason));
  journal->write_out();
}

void note_allocation(uint64_t address, uint64_t bytes) {
  note_lines(fmt::format("hooked\t{}\t{}\n", address, bytes));
}

void note_lines(std::string_view lines) {
  const std::lock_guard lock(journal->mutex);
  finish_before_driver();
  journal->unwritten += lines;
  if (journal->unwritten.size() > kMostUnwritten) journal->write_out();
}

uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace hkc::audit
