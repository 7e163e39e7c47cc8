#include "hijack/libc/children/deaths.h"

#include <unistd.h>

#include <csignal>

#include "hijack/libc/children/environment.h"
#include "src/history/recorder/epochs.h"
#include "src/host/stopped/process/brief_step.h"
#include "src/jobs/death_log.h"

namespace hkc::hijack {
namespace {

// Copies, since a program may write its title over its environment.
constinit std::array<char, 256> logged_job{};
constinit std::array<char, 4096> first_image_folder{};

// Apart, since the path is large for a signal handler's stack.
template <class Note>
[[gnu::noinline]] void with_death_log(const Note& note) {
  if (logged_job[0] == '\0') return;
  host::begin_brief_step();
  // The history lies in HKC_DIR, wherever a restart has found that.
  const std::string_view history = history::current_folder();
  note(jobs::DeathLog(history.empty() ? first_image_folder.data() : history.substr(0, history.rfind('/')),
                      logged_job.data()));
  host::end_brief_step();
}

}  // namespace

void find_death_log() {
  value_in(environ, "HKC_JOB=").copy(logged_job.data(), logged_job.size() - 1);
  value_in(environ, "HKC_DIR=").copy(first_image_folder.data(), first_image_folder.size() - 1);
}

void note_death(pid_t child, int signal) {
  if (jobs::is_violent(signal))
    with_death_log([&](const jobs::DeathLog& log) { log.note_death(child, signal); });
}

// A process that kills itself has crashed.
void note_signal(pid_t target, int signal) {
  if (signal == SIGKILL && target != getpid())
    with_death_log([&](const jobs::DeathLog& log) { log.note_kill(target); });
}

}  // namespace hkc::hijack
