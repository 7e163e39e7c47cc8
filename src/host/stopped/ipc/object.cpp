#include "src/host/stopped/ipc/object.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <cerrno>

#include "src/sys/syscall.h"

namespace hkc::host {

bool IpcFacts::exists() const { return error == 0 || error == EACCES; }

IpcFacts examine_ipc(IpcKind kind, int id) {
  const auto ask = [&](void* status) { return static_cast<int>(-control_ipc(kind, id, IPC_STAT, status)); };
  if (kind == IpcKind::memory) {
    shmid_ds status{};
    const int error = ask(&status);
    return {.error = error,
            .permissions = status.shm_perm,
            .size = status.shm_segsz,
            .attachments = status.shm_nattch,
            .is_removed = (status.shm_perm.mode & SHM_DEST) != 0};
  }
  if (kind == IpcKind::semaphores) {
    semid_ds status{};
    const int error = ask(&status);
    return {.error = error,
            .permissions = status.sem_perm,
            .size = status.sem_nsems,
            .was_operated = status.sem_otime != 0};
  }
  msqid_ds status{};
  const int error = ask(&status);
  return {
      .error = error, .permissions = status.msg_perm, .size = status.msg_qbytes, .messages = status.msg_qnum};
}

long get_ipc(IpcKind kind, key_t key, uint64_t size, int flags) {
  if (kind == IpcKind::messages) return sys::call(SYS_msgget, key, flags);
  return sys::call(kind == IpcKind::memory ? SYS_shmget : SYS_semget, key, size, flags);
}

long control_ipc(IpcKind kind, int id, int command, void* argument) {
  if (kind == IpcKind::semaphores) return sys::call(SYS_semctl, id, 0, command, argument);
  return sys::call(kind == IpcKind::memory ? SYS_shmctl : SYS_msgctl, id, command, argument);
}

sys::FixedText<96> ipc_title(IpcKind kind, int id, key_t key) {
  const char* name = kind == IpcKind::memory       ? "shared memory segment"
                     : kind == IpcKind::semaphores ? "semaphore set"
                                                   : "message queue";
  if (key == IPC_PRIVATE) return sys::FixedText<96>("the System V {} {}", name, id);
  return sys::FixedText<96>("the System V {} {} (key 0x{})", name, id,
                            sys::in_hex(static_cast<uint32_t>(key)));
}

sys::FixedText<32> ipc_removal(IpcKind kind, int id) {
  const char letter = ipc_letter(kind);
  return sys::FixedText<32>("ipcrm -{} {}", std::string_view(&letter, 1), id);
}

char ipc_letter(IpcKind kind) { return "msq"[static_cast<int>(kind)]; }

}  // namespace hkc::host
