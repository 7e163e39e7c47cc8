#include "src/host/stopped/common/origin.h"

#include <sys/prctl.h>

#include <cerrno>

#include "src/host/stopped/common/job_notes.h"
#include "src/sys/job_mark.h"

namespace hkc::host {
namespace {

// A label lies in si_errno, which Linux passes on and never uses: this, a byte for the origin, and one for
// the true si_code. Only a code such as SI_QUEUE may be sent with details.
constexpr int kLabel = 0x686b0000;
constexpr int kLabelMask = ~0xffff;

bool has_label(const siginfo_t& info) { return (info.si_errno & kLabelMask) == kLabel; }

bool is_of_job(const siginfo_t& info) {
  const sys::JobMark mark = sys::JobMark::own();
  // A sender outside the pid namespace has none.
  if (!mark || info.si_pid <= 0) return false;
  if (sys::JobMark::of(info.si_pid) == mark) return true;
  if (sys::call(SYS_kill, info.si_pid, 0) != -ESRCH) return false;
  const pid_t root = mark.live_root();
  if (root != 0 && JobNotes::of(root).value_or(JobNotes{}).pid == info.si_pid) return true;
  // The kernel sends this one in the name of a parent that has died.
  int on_parents_death = 0;
  sys::call(SYS_prctl, PR_GET_PDEATHSIG, &on_parents_death);
  return on_parents_death == info.si_signo && root != sys::own_pid();
}

}  // namespace

Origin origin_of(const siginfo_t& info) {
  if (has_label(info)) return static_cast<Origin>(info.si_errno >> 8 & 0xff);
  if (info.si_code == SI_KERNEL) {
    // A terminal signals a whole group. Any other such signal is a request only to the root.
    const bool by_terminal = info.si_signo <= SIGQUIT;
    const sys::JobMark mark = sys::JobMark::own();
    return by_terminal || !mark || mark.is_root(sys::own_pid()) ? Origin::outside : Origin::job;
  }
  if (info.si_code != SI_USER && info.si_code != SI_TKILL && info.si_code != SI_QUEUE) return Origin::self;
  if (info.si_pid != sys::own_pid()) return is_of_job(info) ? Origin::job : Origin::outside;
  return info.si_code == SI_USER && sys::JobMark::own() ? Origin::job : Origin::self;
}

siginfo_t labelled(const siginfo_t& info, Origin origin) {
  siginfo_t result = unlabelled(info);
  result.si_errno = kLabel | static_cast<int>(origin) << 8 | (result.si_code & 0xff);
  result.si_code = SI_QUEUE;
  return result;
}

siginfo_t unlabelled(const siginfo_t& info) {
  if (!has_label(info)) return info;
  siginfo_t result = info;
  const int code = info.si_errno & 0xff;
  result.si_code = code > SI_KERNEL ? code - 0x100 : code;
  result.si_errno = 0;
  return result;
}

siginfo_t as_from_kill(int number, pid_t sender) {
  siginfo_t info = {};
  info.si_signo = number;
  info.si_code = SI_USER;
  info.si_pid = sender;
  info.si_uid = sys::call(SYS_getuid);
  return info;
}

bool send_within_job(pid_t target, const siginfo_t& info) {
  const sys::JobMark mark = sys::JobMark::own();
  if (!mark) return false;
  if (target > 0) {
    const siginfo_t sent = labelled(info, target == sys::own_pid() ? Origin::self : Origin::job);
    return sys::JobMark::of(target) == mark &&
           sys::call(SYS_rt_sigqueueinfo, target, info.si_signo, &sent) == 0;
  }
  // A signal to a group can have no details, so the root keeps the sender's pid for whoever asks.
  const pid_t root = mark.live_root();
  if (std::optional<JobNotes> notes = root == 0 ? std::nullopt : JobNotes::of(root)) {
    notes->pid = sys::own_pid();
    notes->write_to(root);
  }
  return false;
}

}  // namespace hkc::host
