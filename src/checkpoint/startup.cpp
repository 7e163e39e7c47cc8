#include "src/checkpoint/startup.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>

#include "src/audit/journal.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/checkpoint/device/suspend_at_exit.h"
#include "src/checkpoint/service.h"
#include "src/cuda/device.h"
#include "src/history/options/options.h"
#include "src/history/recorder/epochs.h"
#include "src/host/claimed_signals.h"
#include "src/host/exec_hold.h"
#include "src/host/stopped/files/written.h"
#include "src/ids/ids.h"
#include "src/jobs/name.h"
#include "src/sys/job_mark.h"

namespace hkc::checkpoint {
namespace {

std::atomic<Service*> service{nullptr};
std::atomic<bool> starting{false};  // Not a mutex, which a forked child could not reset.

bool is_our_own_command() {
  char path[PATH_MAX];
  std::string_view name(path, std::max(sys::call(SYS_readlink, "/proc/self/exe", path, sizeof path), 0L));
  name.remove_prefix(name.rfind('/') + 1);
  return name == "hkc" || name == "hkc-restart" || name == "hkc-ptx";
}

// Works on `environ` itself, since bash has a getenv and a setenv of its own, which are not ready before its
// main.
bool claim_first_place() {
  const std::string name = std::string(control::kFirstProcessVariable) + "=";
  const std::string entry = name + std::to_string(ids::as_seen(getpid()));
  size_t count = 0;
  for (; environ && environ[count]; ++count) {
    // It names this process after an exec.
    if (std::string_view(environ[count]).starts_with(name)) return environ[count] == entry;
  }
  static char** volatile extended = nullptr;  // For leak checkers.
  extended = new char*[count + 2]{};
  std::copy_n(environ, count, extended);
  extended[count] = strdup(entry.c_str());
  environ = extended;
  return true;
}

// `hkc run --resume` makes the folder, and deletes it once a crash would no longer be undone.
void record_from_the_start() {
  const char* folder = getenv(jobs::kStartHistoryVariable);
  if (folder == nullptr || *history::current_folder() != '\0' || access(folder, F_OK) != 0) return;
  history::apply_settings(host::files::start_ns());
  if (const int code = history::begin_at_start(folder))
    log_warning("{}", with_os_error(fmt::format("can't keep a file history in {}", folder), code).what);
}

void take_part(bool first) {
  if (service) return;
  while (starting.exchange(true)) sched_yield();
  const Status started = attempt([&] {
    if (service) return;
    service = new Service(first);
    service.load()->start_thread();
  });
  starting = false;
  if (!started) log_error("there will be no checkpoints: {}", started.error().message());
}

template <void (Service::*step)()>
void if_taking_part() {
  if (Service* current = service) (current->*step)();
}

void on_cuda_use() {
  audit::start_if_requested();
  wait_while_root_is_suspended();
  take_part(false);
  if_taking_part<&Service::note_cuda_use>();
}

void in_forked_child() {
  if_taking_part<&Service::leave_to_parent>();
  host::set_member_thread(host::MemberThread::none);
  service = nullptr;
  starting = false;
}

}  // namespace

void start_up(bool is_guest) noexcept {
  const Status started = attempt([&] {
    if (is_our_own_command()) return;
    settings();  // Now, before the app can change its environment or its directory.
    prepare_suspend_at_exit(shut_down);
    pthread_atfork(nullptr, nullptr, in_forked_child);
    host::on_need_for_one_thread(if_taking_part<&Service::stop_thread>,
                                 if_taking_part<&Service::start_thread>);
    host::on_exec(if_taking_part<&Service::pause_for_exec>, if_taking_part<&Service::resume_after_exec>);
    if ((!is_guest && claim_first_place()) || sys::JobMark::own().is_root(sys::own_pid())) {
      if (!sys::JobMark::own().is_root(sys::own_pid())) sys::JobMark::begin_job();
      host::publish_job_settings({settings().signal, settings().exit_signal, settings().io_uring ? 1 : 0});
      warn_of_unknown_settings(setting_variables());
      record_from_the_start();
      take_part(true);
    } else {
      host::follow_job_settings();
    }
    cuda::on_first_use(on_cuda_use);
  });
  if (!started) log_error("there will be no checkpoints: {}", started.error().message());
}

Service& own_service() {
  take_part(false);
  if (!service) fail(error("this process can't take part in checkpoints"));
  return *service;
}

void shut_down() noexcept { if_taking_part<&Service::close_for_exit>(); }

}  // namespace hkc::checkpoint
