// Opening files without harm to the program. `work` returns 0 or an error number, and so do these.
#pragma once

#include <unistd.h>

#include <cerrno>

#include "src/sys/aside.h"
#include "src/sys/syscall.h"

namespace hkc::history {

// Runs `work` with a copy of the descriptor table (sys/aside.h), where the standard streams are closed to
// make room, except `needed`.
template <class Work>
int aside_with_room(int needed, const Work& work) {
  return sys::run_aside([&] {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
      if (fd != needed) sys::call(SYS_close, fd);
    }
    return work();
  });
}

// For `work` that opens none of the program's files, and closes what it opens. It runs a second time, aside,
// if the program has used up its descriptors.
template <class Work>
int with_free_descriptors(const Work& work, int needed = -1) {
  const int error = work();
  return error == EMFILE ? aside_with_room(needed, work) : error;
}

}  // namespace hkc::history
