// One System V object, of any kind, by the kernel's own id. Nothing here passes a hook or sets errno.
#pragma once

#include <sys/ipc.h>
#include <sys/types.h>

#include <cstdint>

#include "src/host/records/ipc.h"
#include "src/sys/text.h"

namespace hkc::host {

struct IpcFacts {
  int error = 0;  // If this is not 0, nothing else is known.
  ipc_perm permissions{};
  uint64_t size = 0;  // A segment's bytes, a set's semaphores, or the bytes that a queue may hold.
  uint64_t attachments = 0;
  uint64_t messages = 0;
  bool is_removed = false;  // A segment that lasts only until the last process detaches it.
  bool was_operated = false;

  bool exists() const;
  key_t key() const { return permissions.__key; }
};

IpcFacts examine_ipc(IpcKind kind, int id);
// These return what the kernel does. The first is shmget(), semget() or msgget().
long get_ipc(IpcKind kind, key_t key, uint64_t size, int flags);
long control_ipc(IpcKind kind, int id, int command, void* argument = nullptr);

// As in "the System V semaphore set 5 (key 0x2a)".
sys::FixedText<96> ipc_title(IpcKind kind, int id, key_t key);
// The command that removes it, as in "ipcrm -s 5".
sys::FixedText<32> ipc_removal(IpcKind kind, int id);
// That option's letter.
char ipc_letter(IpcKind kind);

}  // namespace hkc::host
