// System V objects: which ones the job knows, and by what ids (src/host/stopped/ipc).
//
// Each call is a brief step, so that no checkpoint comes between it and the note of it, nor a restart between
// looking an id up and using it. A call that waits is interrupted, and looks its id up again.
#include <sys/msg.h>
#include <sys/shm.h>

#include "hijack/libc/hook.h"
#include "hijack/libc/retry.h"
#include "src/host/stopped/ipc/object.h"
#include "src/host/stopped/ipc/usage.h"
#include "src/host/stopped/process/brief_step.h"

namespace hkc::hijack {
namespace {

using host::IpcKind;

// In these shapes, s is an id, and c a command.

template <IpcKind kKind>
long gets_object(Call& call) {
  if (!call.is_apps()) return call();
  const auto key = call.argument<key_t>(0);
  const int flags = call.get<int>('o');
  host::begin_brief_step();
  const bool is_new =
      key == IPC_PRIVATE ||
      ((flags & IPC_CREAT) != 0 && ((flags & IPC_EXCL) != 0 || host::get_ipc(kKind, key, 0, 0) == -ENOENT));
  int id = static_cast<int>(call());
  if (id >= 0) id = host::note_ipc_got(kKind, id, is_new);
  host::end_brief_step();
  return id;
}

// `make` returns -1 for a failure. After any other result, `note` is called.
template <class Make, class Note>
long with_real_id(IpcKind kind, Call& call, int seen, const Make& make, const Note& note) {
  if (!call.is_apps()) return make();
  host::begin_brief_step();
  const int real = host::real_ipc_id(kind, seen);
  call.set('s', real);
  long result = make();
  if (result == -1 && errno == EINVAL) {
    host::doubt_ipc_id(kind, seen);
    call.set('s', host::real_ipc_id(kind, seen));
    if (call.get<int>('s') != real) result = make();
  }
  if (result != -1) note();
  host::end_brief_step();
  return result;
}

long attaches_segment(Call& call) {
  return with_real_id(IpcKind::memory, call, call.get<int>('s'), [&] { return call(); }, [] {});
}

// These take an index into the kernel's table, or nothing.
bool takes_no_id(IpcKind kind, int command) {
  const auto is_any_of = [&](int stat, int info, int stat_any) {
    return command == IPC_INFO || command == stat || command == info || command == stat_any;
  };
  return kind == IpcKind::memory       ? is_any_of(SHM_STAT, SHM_INFO, SHM_STAT_ANY)
         : kind == IpcKind::semaphores ? is_any_of(SEM_STAT, SEM_INFO, SEM_STAT_ANY)
                                       : is_any_of(MSG_STAT, MSG_INFO, MSG_STAT_ANY);
}

template <IpcKind kKind>
long controls_object(Call& call) {
  const int seen = call.get<int>('s');
  const int command = call.get<int>('c');
  if (takes_no_id(kKind, command)) return call();
  const auto note = [&] {
    if (command == IPC_RMID) host::note_ipc_removed(kKind, seen);
    if (kKind == IpcKind::semaphores && (command == SETVAL || command == SETALL))
      host::note_semaphore_set(seen, command == SETALL ? -1 : call.argument<int>(1));
  };
  return with_real_id(kKind, call, seen, [&] { return static_cast<int>(call()); }, note);
}

long operates_on_semaphores(Call& call) {
  const int seen = call.get<int>('s');
  Countdown countdown(call.get<const timespec*>('T'));
  const auto note = [&] {
    host::note_semaphore_operations(seen, {call.get<sembuf*>('b'), call.get<unsigned>('n')});
  };
  return retry([&] {
    if (call.has('T')) call.set('T', countdown.left());
    return with_real_id(IpcKind::semaphores, call, seen, [&] { return static_cast<int>(call()); }, note);
  });
}

// No message is longer than an int can say.
long passes_message(Call& call) {
  const int seen = call.get<int>('s');
  return retry([&] {
    return with_real_id(IpcKind::messages, call, seen, [&] { return static_cast<int>(call()); }, [] {});
  });
}

}  // namespace

HKC_WRAPPER(shmget, "--o", gets_object<IpcKind::memory>)
HKC_WRAPPER(semget, "--o", gets_object<IpcKind::semaphores>)
HKC_WRAPPER(msgget, "-o", gets_object<IpcKind::messages>)
HKC_WRAPPER(shmctl, "sc", controls_object<IpcKind::memory>)
HKC_WRAPPER(semctl, "s-c", controls_object<IpcKind::semaphores>)
HKC_WRAPPER(msgctl, "sc", controls_object<IpcKind::messages>)
HKC_WRAPPER(shmat, "s", attaches_segment)
HKC_WRAPPER(semop, "sbn", operates_on_semaphores)
HKC_WRAPPER(semtimedop, "sbnT", operates_on_semaphores)
HKC_WRAPPER(msgsnd, "s", passes_message)
HKC_WRAPPER(msgrcv, "s", passes_message)

}  // namespace hkc::hijack
