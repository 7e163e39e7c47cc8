// process_machine KIND COMMAND...: runs COMMAND as if on another kind of machine. Status 77 if that can't be
// done.
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "src/base/file.h"
#include "tests/support/seccomp.h"

namespace {

using hkc::test::refuse_call;

constexpr int kCannot = 77;

bool set(const char* path, const std::string& text) {
  const hkc::Fd file(open(path, O_WRONLY));
  return static_cast<bool>(hkc::write_all(file.get(), text));
}

bool enter(int kind) {
  const std::string user = fmt::format("{0} {0} 1", getuid());
  const std::string group = fmt::format("{0} {0} 1", getgid());
  return unshare(kind) == 0 || (unshare(CLONE_NEWUSER | kind) == 0 && set("/proc/self/setgroups", "deny") &&
                                set("/proc/self/uid_map", user) && set("/proc/self/gid_map", group));
}

bool boot_long_ago() {
  constexpr int kNewTime = 0x80;
  if (!enter(kNewTime) || !set("/proc/self/timens_offsets", "1 9000000 0\n7 9000000 0\n")) return false;
  const hkc::Fd time(open("/proc/self/ns/time_for_children", O_RDONLY));
  return setns(time.get(), kNewTime) == 0;
}

bool have_free_memory(long kib) {
  return hkc::write_file("meminfo", fmt::format("MemAvailable: {} kB\n", kib)) && enter(CLONE_NEWNS) &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("meminfo", "/proc/meminfo", nullptr, MS_BIND, nullptr) == 0;
}

// Where the tests run as one already, there is nothing to add.
bool be_an_ordinary_user(const char* command) {
  constexpr uid_t kNobody = 65534;
  return geteuid() == 0 && setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0 &&
         access(command, X_OK) == 0;
}

// No PAGEMAP_SCAN, close_range, PR_SET_MM or PR_GET_TID_ADDRESS.
void be_a_small_kernel() {
  refuse_call(SYS_ioctl, ENOTTY, 1, 0xffff, 'f' << 8 | 16);
  refuse_call(436, ENOSYS);
  for (const int option : {PR_SET_MM, PR_GET_TID_ADDRESS}) refuse_call(SYS_prctl, EINVAL, 0, ~0U, option);
}

}  // namespace

int main(int, char** argv) {
  const std::string_view kind = argv[1];
  if (kind == "booted_long_ago" && !boot_long_ago()) return kCannot;
  if (kind == "with_namespaces" && !enter(CLONE_NEWNS)) return kCannot;
  if (kind == "short_of_memory" && !have_free_memory(1000)) return kCannot;
  if (kind.starts_with("free_mib=") && !have_free_memory(1024 * std::stol(argv[1] + kind.find('=') + 1)))
    return kCannot;
  if (kind == "ordinary_user" && !be_an_ordinary_user(argv[2])) return kCannot;
  if (kind == "small_kernel") be_a_small_kernel();
  if (kind == "no_namespaces" || kind == "small_kernel") hkc::test::forbid_namespaces();
  execvp(argv[2], argv + 2);
  return 127;
}
