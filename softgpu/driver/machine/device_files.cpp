#include "softgpu/driver/machine/device_files.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "softgpu/driver/core/refusal.h"
#include "src/base/format.h"
#include "src/base/process/signals_blocked.h"

namespace softgpu::driver {
namespace {

// From Linux 5.2 on. Older headers lack them.
constexpr long kFsOpen = 430;
constexpr long kFsConfig = 431;
constexpr long kFsMount = 432;
constexpr int kCloseOnExec = 1;
constexpr int kCreateFileSystem = 6;

// These two also run in a child that shares our memory, so they allocate nothing.
hkc::Fd create_unlinked(int root, const char* path) {
  hkc::Fd file(syscall(SYS_openat, root, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  unlinkat(root, path, 0);
  return file;
}

bool create_in_tmpfs(DeviceFiles& files) {
  hkc::Fd recipe(syscall(kFsOpen, "tmpfs", kCloseOnExec));
  if (!recipe || syscall(kFsConfig, recipe.get(), kCreateFileSystem, nullptr, nullptr, 0) != 0) return false;
  const hkc::Fd root(syscall(kFsMount, recipe.get(), kCloseOnExec, 0));
  recipe.reset();
  if (!root || mkdirat(root.get(), "dev", 0700) != 0) return false;
  files.gpu = create_unlinked(root.get(), "dev/nvidia0");
  files.control = create_unlinked(root.get(), "dev/nvidiactl");
  return files.gpu && files.control;
}

struct Errand {
  DeviceFiles& files;
  std::string users = fmt::format("0 {} 1", geteuid());
  std::string groups = fmt::format("0 {} 1", getegid());
};

bool write_setting(const char* path, std::string_view text) {
  const hkc::Fd file(syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CLOEXEC));
  return syscall(SYS_write, file.get(), text.data(), text.size()) > 0;
}

int run_errand(void* untyped) {
  const Errand& errand = *static_cast<Errand*>(untyped);
  const bool done = write_setting("/proc/self/setgroups", "deny") &&
                    write_setting("/proc/self/uid_map", errand.users) &&
                    write_setting("/proc/self/gid_map", errand.groups) && create_in_tmpfs(errand.files);
  return done ? 0 : 1;
}

// The child shares our descriptors. It has no exit signal, so the program's wait() does not see it.
bool create_in_user_namespace(DeviceFiles& files) {
  Errand errand{files};
  std::vector<char> stack(64 << 10);
  const hkc::SignalsBlocked blocked;
  const pid_t child = clone(run_errand, stack.data() + stack.size(),
                            CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_NEWUSER | CLONE_NEWNS, &errand);
  if (child > 0) waitpid(child, nullptr, __WCLONE);
  return files.gpu && files.control;
}

}  // namespace

DeviceFiles make_device_files() {
  DeviceFiles files;
  if (create_in_tmpfs(files) || create_in_user_namespace(files)) return files;
  files = {};
  files.gpu = hkc::Fd(memfd_create("softgpu-nvidia0", MFD_CLOEXEC));
  files.control = hkc::Fd(memfd_create("softgpu-nvidiactl", MFD_CLOEXEC));
  require(files.gpu && files.control, CUDA_ERROR_OPERATING_SYSTEM);
  return files;
}

}  // namespace softgpu::driver
