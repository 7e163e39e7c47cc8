// Losing the way to the history, by giving up root or by changing the root folder. What the process and its
// children then do goes unrecorded. That must be said while it still can be.
#include <linux/capability.h>
#include <sys/stat.h>

#include "hijack/libc/hook.h"

namespace hkc::hijack {
namespace {

// In these shapes, u is the new effective user.
long changes_user(Call& call) {
  constexpr auto kUnchanged = static_cast<uid_t>(-1);
  const auto user = call.get<uid_t>('u');
  if (history::is_recording() && call.is_apps() && user != 0 && user != kUnchanged &&
      sys::call(SYS_geteuid) == 0)
    history::note_lost(nullptr, "a process of the job went on as another user");
  return call();
}

bool has_capability(int number) {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2] = {};
  return sys::call(SYS_capget, &header, sets) != 0 || (sets[0].effective & 1U << number) != 0;
}

bool is_another_folder_than_root(const char* path) {
  struct stat folder = {};
  struct stat root = {};
  sys::call(SYS_stat, "/", &root);
  return sys::call(SYS_stat, path, &folder) == 0 && S_ISDIR(folder.st_mode) &&
         (folder.st_dev != root.st_dev || folder.st_ino != root.st_ino);
}

long change_root(const Call& call, int capability) {
  if (history::is_recording() && call.is_apps() && has_capability(capability) &&
      is_another_folder_than_root(call.path().path))
    history::note_lost(nullptr, "a process of the job went on under another root folder");
  return call();
}

long changes_root(Call& call) { return change_root(call, CAP_SYS_CHROOT); }
long pivots_root(Call& call) { return change_root(call, CAP_SYS_ADMIN); }

}  // namespace

HKC_WRAPPER(chroot, "p", changes_root)
HKC_WRAPPER(pivot_root, "p", pivots_root)
HKC_WRAPPER(setfsuid, "u", changes_user)
HKC_WRAPPER(setuid, "u", changes_user)
HKC_FUNCTION(seteuid, "u", changes_user)
HKC_WRAPPER(setreuid, "-u", changes_user)
HKC_WRAPPER(setresuid, "-u", changes_user)

}  // namespace hkc::hijack
