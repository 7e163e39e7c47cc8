#include "src/host/stopped/process/lock_owners.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host {
namespace {

struct LockUse {
  int* owner;
  pthread_t thread;
};
using LockUses = sys::MappedVector<LockUse>;

constinit std::atomic<pid_t> following_process{0};
constinit std::atomic_flag lock_uses_busy;
// Never destroyed, since a call of the driver's may be on its way at any time.
alignas(LockUses) constinit char room_for_lock_uses[sizeof(LockUses)] = {};
constinit LockUses* lock_uses = nullptr;

}  // namespace

void LockOwners::follow() {
  if (lock_uses == nullptr) lock_uses = new (room_for_lock_uses) LockUses;
  // A fork may have left the list busy, without the thread that had it.
  if (static pid_t last = 0; std::exchange(last, sys::own_pid()) != sys::own_pid()) lock_uses_busy.clear();
  const LockOwners turn;
  lock_uses->clear();
  following_process = sys::own_pid();
}

void LockOwners::stop_following() { following_process = 0; }

bool LockOwners::are_followed() { return following_process == sys::own_pid(); }

void LockOwners::give_to_new_ids(const Thread* threads) {
  if (following_process == 0) return;
  following_process = sys::own_pid();
  // One thread's new id may be another's old one, so each lock must be looked at only once.
  std::ranges::sort(*lock_uses, {}, &LockUse::owner);
  const int* previous = nullptr;
  for (const LockUse& use : *lock_uses) {
    if (std::exchange(previous, use.owner) == use.owner) continue;
    const Thread* thread = threads;
    while (thread != nullptr && thread->tid != *use.owner) thread = thread->next;
    if (thread != nullptr) *use.owner = thread->new_tid;
  }
}

LockOwners::LockOwners() : mask_(sys::set_signal_mask(sys::kAllSignals)) {
  while (lock_uses_busy.test_and_set()) sys::call(SYS_sched_yield);
}

LockOwners::~LockOwners() {
  lock_uses_busy.clear();
  sys::set_signal_mask(mask_);
}

void LockOwners::add(int* owner, pthread_t thread) { lock_uses->push_back({owner, thread}); }

// Locks are mostly given up in the opposite order, so this looks from the end.
void LockOwners::remove(const int* owner, pthread_t thread) {
  LockUses& list = *lock_uses;
  for (size_t index = list.size(); index-- > 0;) {
    if (list[index].owner != owner || list[index].thread != thread) continue;
    list[index] = list.back();
    return list.erase_from(&list.back());
  }
}

}  // namespace hkc::host
