// Stands in for the pidfd_spawn() of glibc 2.39. Like that, it starts the child where no hook sees it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

int pidfd_spawn(int* pidfd, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment) {
  __typeof__(posix_spawn)* spawn;
  *(void**)&spawn = dlsym(dlopen("libc.so.6", RTLD_NOW), "posix_spawn");
  pid_t child = 0;
  const int failure = spawn(&child, path, actions, attributes, arguments, environment);
  if (failure) return failure;
  *pidfd = (int)syscall(SYS_pidfd_open, child, 0);
  return *pidfd < 0 ? errno : 0;
}
