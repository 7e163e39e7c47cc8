#include "restore/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <csignal>

#include "src/base/fault.h"
#include "src/base/file.h"
#include "src/host/stopped/process/clock.h"
#include "src/sys/job_mark.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::restore {
namespace {

constexpr int kNewTime = 0x80;  // CLONE_NEWTIME, from Linux 5.6 on.

void set(const std::string& path, const std::string& value) {
  write_all(open_file(path, O_WRONLY).value().get(), value).value();
}

// In a user namespace the kernel allows a new /proc only with the old one's flags.
unsigned long proc_flags() {
  struct statvfs old = {};
  statvfs("/proc", &old);
  return MS_NOSUID | MS_NODEV | MS_NOEXEC | (old.f_flag & ST_NOATIME ? MS_NOATIME : 0) |
         (old.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0) |
         (old.f_flag & (ST_NOATIME | ST_RELATIME) ? 0 : MS_STRICTATIME);
}

bool has_other_groups() {
  gid_t only = 0;
  const int count = getgroups(1, &only);
  return count < 0 || (count == 1 && only != getegid());
}

// Offsets count from the machine's clock, and this process may have one already.
std::string offset_line(std::string_view current, const char* name, clockid_t clock, int64_t wanted) {
  const std::string line(sys::after(current, name));
  char* rest = nullptr;
  const long seconds = std::strtol(line.c_str(), &rest, 10);
  const long nanoseconds = std::strtol(rest, nullptr, 10);
  const int64_t offset = seconds * sys::kSecond + nanoseconds + wanted - sys::kernel_clock(clock);
  const int64_t fraction = (offset % sys::kSecond + sys::kSecond) % sys::kSecond;
  return fmt::format("{} {} {}\n", clock, (offset - fraction) / sys::kSecond, fraction);
}

}  // namespace

pid_t Namespaces::fork_init(bool can_do_without) {
  user_ = geteuid();
  group_ = getegid();
  for (const bool own_users : {false, true}) {
    if (own_users && can_do_without && has_other_groups()) break;
    own_users_ = own_users;
    const int flags = CLONE_NEWPID | CLONE_NEWNS | (own_users ? CLONE_NEWUSER : 0);
    if (const pid_t pid = sys::call(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0); pid >= 0) return pid;
  }
  return -1;
}

Status Namespaces::furnish() const {
  return attempt([&] {
    fault_point("restart-namespaces").value();
    if (own_users_) {
      set("/proc/self/setgroups", "deny");
      set("/proc/self/uid_map", fmt::format("{0} {0} 1", user_));
      set("/proc/self/gid_map", fmt::format("{0} {0} 1", group_));
    }
    // Mounts made outside, as by an automounter, still show. Ours must not get out.
    if (mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
        mount("proc", "/proc", "proc", proc_flags(), nullptr) != 0) {
      fail(os_error("cannot mount /proc"));
    }
  });
}

uint32_t Namespaces::hand_over_flags() const {
  return host::kOriginalIds | (own_users_ && user_ != 0 ? uint32_t{host::kDropCapabilities} : 0);
}

Status set_last_pid(pid_t last) {
  return attempt([&] { set("/proc/sys/kernel/ns_last_pid", std::to_string(last)); });
}

void continue_clocks(int64_t monotonic_ns, int64_t boottime_ns) {
  if (unshare(kNewTime) != 0) return;
  // If this fails, the app's clock hooks do the job.
  (void)attempt([&] {
    const char* path = "/proc/self/timens_offsets";
    const std::string current = read_file(path).value();
    // A tick later, or a copy of a job that was saved as it began would get its original's mark.
    set(path, offset_line(current, "monotonic", CLOCK_MONOTONIC, monotonic_ns) +
                  offset_line(current, "boottime", CLOCK_BOOTTIME, boottime_ns + sys::JobMark::kTickNs));
    setns(open_file("/proc/self/ns/time_for_children", O_RDONLY).value().get(), kNewTime);
  });
}

}  // namespace hkc::restore
