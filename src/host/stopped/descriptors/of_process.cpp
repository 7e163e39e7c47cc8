#include "src/host/stopped/descriptors/of_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/host/stopped/common/family.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/ids/ids.h"
#include "src/sys/signals.h"

namespace hkc::host::files {
namespace {

constexpr std::string_view kProcFolder = "/proc/";

// Removes `prefix` and the id after it from the front of `path`. 0 if it has no such start.
pid_t take_id(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return 0;
  const auto id = static_cast<pid_t>(sys::to_number(path.substr(prefix.size())));
  if (id != 0) path.remove_prefix(std::min(path.find('/', prefix.size()), path.size()));
  return id;
}

bool is_own_thread(pid_t id) { return sys::call(SYS_tgkill, sys::own_pid(), id, 0) == 0; }

ProcessReference::Standing standing_of(pid_t id) {
  using Standing = ProcessReference::Standing;
  if (is_own_thread(id)) return Standing::in_job;
  const auto process =
      static_cast<pid_t>(sys::number_after(read_small_file(compose("/proc/{}/status", id)), "\nTgid:"));
  if (process == 0 && sys::call(SYS_kill, id, 0) == -ESRCH) return Standing::gone;
  if (process == 0 || !is_of_this_job(process)) return Standing::outside;
  return process == id ? Standing::in_job : Standing::thread_of_other;
}

}  // namespace

bool stands_for_process(std::string_view link) {
  return link == kPidfdLink || take_id(link, kProcFolder) != 0;
}

ProcessReference reference_of(const Probe& probe) {
  using Standing = ProcessReference::Standing;
  if (probe.link == kPidfdLink) {
    const std::string info = probe.info();
    if (sys::after(info, "\nPid:").starts_with('-')) return {Standing::gone};
    const auto id = static_cast<pid_t>(sys::number_after(info, "\nPid:"));
    return {id == 0 ? Standing::outside : standing_of(id), id};
  }
  std::string_view path = without_deleted(probe.link);
  const pid_t process = take_id(path, kProcFolder);
  const pid_t thread = take_id(path, "/task/");
  ProcessReference reference{standing_of(thread != 0 ? thread : process), process, thread, std::string(path)};
  // Another process may have its id by now.
  if (!is_own_thread(process) && facts_of(process) && !names_inode(probe.link, probe.status))
    reference.standing = Standing::gone;
  return reference;
}

Status check_reference(const Probe& probe, const ProcessReference& reference) {
  const std::string what =
      probe.link == kPidfdLink ? compose("a pidfd of {}", reference.process) : probe.link;
  if (reference.standing == ProcessReference::Standing::outside)
    return refuse(probe, compose("{}, which belongs to a process outside the job", what));
  if (reference.standing == ProcessReference::Standing::thread_of_other)
    return refuse(probe, compose("{}, which belongs to a thread of another process", what));
  return {};
}

Fd open_pidfd_of(pid_t id, int flags) {
  constexpr long kPidfdOpen = 434;
  constexpr int kOfThread = O_EXCL;  // PIDFD_THREAD
  const long fd = sys::call(kPidfdOpen, id, flags & kOfThread);
  if (fd < 0) return errno = static_cast<int>(-fd), Fd();
  sys::call(SYS_fcntl, fd, F_SETFL, flags);
  return Fd(static_cast<int>(fd));
}

pid_t restored_id(pid_t seen) {
  const pid_t real = ids::as_real(seen);
  return seen != 0 && (is_own_thread(real) || is_of_this_job(real)) ? real : 0;
}

// With no signal at its end, so that the program never hears of it.
EndedProcess::EndedProcess(int status) : pid_(static_cast<pid_t>(sys::call(SYS_clone, 0, 0, 0, 0, 0))) {
  if (pid_ == 0 && WIFSIGNALED(status)) {
    const std::array<uint64_t, 4> default_action{};
    sys::call(SYS_prctl, PR_SET_DUMPABLE, 0);
    sys::call(SYS_rt_sigaction, WTERMSIG(status), default_action.data(), 0, sizeof(sys::SignalSet));
    sys::set_signal_mask(~sys::signal_bit(WTERMSIG(status)));
    sys::call(SYS_kill, sys::own_pid(), WTERMSIG(status));
  }
  if (pid_ == 0) sys::call(SYS_exit_group, WEXITSTATUS(status));
  siginfo_t ignored{};
  if (pid_ > 0) sys::call(SYS_waitid, P_PID, pid_, &ignored, WEXITED | WNOWAIT | __WCLONE, 0);
}

EndedProcess::~EndedProcess() {
  if (pid_ > 0) sys::call(SYS_wait4, pid_, 0, __WCLONE, 0);
}

void copy_late(const Probe& probe, LateSteps& late) {
  for (const int fd : std::span(probe.fds).subspan(1))
    late.add(fd, "copy a descriptor", [fd, first = probe.fd] { return dup2(first, fd) == fd; });
}

}  // namespace hkc::host::files
