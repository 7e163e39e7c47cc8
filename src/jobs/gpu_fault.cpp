#include "src/jobs/gpu_fault.h"

#include <unistd.h>

#include <csignal>
#include <mutex>

#include "src/base/settings/settings.h"
#include "src/jobs/death_log.h"
#include "src/jobs/journal.h"

namespace hkc::jobs {

void report_gpu_fault(const std::string& what) noexcept {
  // Other threads wait here, or they would go on with the error.
  static std::once_flag once;
  if (settings().job.empty()) return;
  std::call_once(once, [&] {
    static_cast<void>(attempt([&] {
      const Journal journal(settings().dir, settings().job);
      journal.note_gpu_fault(what).value();
      if (!journal.read()->supervised) return;
      log_error("{}; ending the program, so that it is restarted", what);
      DeathLog(settings().dir, settings().job).note_death(getpid(), SIGABRT);
      _exit(kExitCheckpointed);
    }));
  });
}

}  // namespace hkc::jobs
