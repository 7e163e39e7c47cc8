#include "src/host/passing_on.h"

#include <array>
#include <atomic>

#include "src/host/stopped/common/job_notes.h"
#include "src/sys/io.h"
#include "src/sys/job_mark.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

// One signal to many processes. They pass it on over some time, and not at all while a checkpoint has them
// stopped. So it lasts until a second after its checkpoint, or until a process gets the signal again.
struct Sending {
  enum Stage : int { none, arrived, taken, served };

  std::atomic<Stage> stage = none;
  std::atomic<pid_t> first_receiver = 0;
  std::atomic<bool> root_has_had_it = false;
  int64_t served_at = 0;
  // These outlast the sending.
  std::atomic<bool> root_is_owed_it = false;
  std::atomic<pid_t> sender = 0;
};

constinit std::array<Sending, sys::kLastSignal + 1> sendings;

bool is_zombie(pid_t process) {
  sys::MappedVector<char> status;
  sys::read_proc(sys::FixedText<32>("/proc/{}/status", process).c_str(), status);
  return !status.empty() && sys::has_exited(status.bytes()) &&
         sys::number_after(status.bytes(), "\nThreads:") <= 1;
}

}  // namespace

bool pass_on_to_root(int number) {
  const pid_t root = sys::JobMark::own().live_root();
  if (root == 0 || root == sys::own_pid() || is_zombie(root)) return false;
  const JobSettings settings = JobNotes::of(root).value_or(JobNotes{}).settings;
  if ((settings.signals() & sys::signal_bit(number)) == 0) return false;
  if (number == settings.exit_signal) JobNotes{settings, sys::own_pid()}.write_to(0);
  const siginfo_t info = labelled(as_from_kill(number, sys::own_pid()), Origin::passed_on);
  return sys::call(SYS_rt_sigqueueinfo, root, number, &info) == 0;
}

bool is_new_sending(const siginfo_t& info, Origin origin) {
  if (origin != Origin::outside && origin != Origin::passed_on) return true;
  Sending& sending = sendings[info.si_signo];
  const bool direct = origin == Origin::outside;
  const pid_t receiver = direct ? sys::own_pid() : info.si_pid;
  const Sending::Stage stage = sending.stage;
  const bool had_it = direct && sending.root_has_had_it.exchange(true);
  if (direct) {
    sending.root_is_owed_it = true;
    sending.sender = info.si_pid;
  }
  if (stage != Sending::none && receiver != sending.first_receiver &&
      !(direct && (had_it || stage == Sending::served)))
    return false;
  sending.first_receiver = receiver;
  sending.root_has_had_it = direct;
  sending.stage = Sending::arrived;
  return true;
}

void age_sendings() {
  for (Sending& sending : sendings) {
    Sending::Stage stage = sending.stage;
    if (stage == Sending::none) continue;
    const int64_t now = sys::kernel_clock(CLOCK_MONOTONIC);
    if (stage == Sending::taken) sending.served_at = now;
    if (stage != Sending::served) {
      sending.stage.compare_exchange_strong(stage, static_cast<Sending::Stage>(stage + 1));
    } else if (now - sending.served_at > sys::kSecond) {
      sending.stage.compare_exchange_strong(stage, Sending::none);
    }
  }
}

void repeat_new_sendings() {
  for (int number = 1; number <= sys::kLastSignal; ++number) {
    if (sendings[number].stage != Sending::arrived) continue;
    const siginfo_t info = labelled(last_sending(number), Origin::outside);
    sys::call(SYS_rt_sigqueueinfo, sys::own_pid(), number, &info);
  }
}

void forget_sendings() {
  for (Sending& sending : sendings) {
    sending.stage = Sending::none;
    sending.root_is_owed_it = false;
  }
}

siginfo_t last_sending(int number) { return as_from_kill(number, sendings[number].sender); }

bool root_was_sent(int number) { return sendings[number].root_is_owed_it; }

bool give_back_to_members(const siginfo_t& info) {
  const sys::JobMark mark = sys::JobMark::own();
  bool found = false;
  sys::for_each_name("/proc", [&](std::string_view name) {
    const auto process = static_cast<pid_t>(sys::to_number(name));
    if (!mark || process == 0 || process == sys::own_pid() || sys::JobMark::of(process) != mark) return;
    const std::optional<JobNotes> notes = JobNotes::of(process);
    if (!notes || notes->pid != process || notes->settings.exit_signal != info.si_signo) return;
    JobNotes{notes->settings}.write_to(process);
    found |= sys::call(SYS_rt_sigqueueinfo, process, info.si_signo, &info) == 0;
  });
  return found;
}

}  // namespace hkc::host
