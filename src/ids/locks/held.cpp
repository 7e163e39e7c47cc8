#include "src/ids/locks/held.h"

#include <linux/futex.h>

#include <cerrno>
#include <climits>

namespace hkc::ids {
namespace {

// In a key, beside the lock's address.
constexpr uintptr_t kIsWriteLock = uintptr_t{1} << 63U;
// In place of the owner of a robust mutex that has yet to be made consistent.
constexpr int kInconsistent = INT_MAX;

// A hash table that counts keys, with linear probing. Each step leaves every key that is in it in some slot.
// It lies in the thread's own storage until that is too small, and again once it is empty.
class LockSet {
 public:
  struct Slot {
    volatile uintptr_t key;
    uint64_t count;
  };

  std::span<Slot> slots() {
    Slot* const large = large_;
    return large != nullptr ? std::span(large + 1, large->count) : std::span<Slot>(few_);
  }
  bool is_incomplete() const { return is_incomplete_; }

  void add(uintptr_t key) {
    if (size_ >= slots().size() / 4 * 3 && !grow()) return;
    Slot& slot = find(slots(), key);
    if (slot.key == key) return static_cast<void>(++slot.count);
    slot.key = key;
    slot.count = 1;
    ++size_;
  }

  void remove(uintptr_t key) {
    if (size_ == 0) return;
    const std::span<Slot> all = slots();
    Slot& slot = find(all, key);
    if (slot.key != key || --slot.count != 0) return;
    const size_t mask = all.size() - 1;
    size_t gap = &slot - all.data();
    for (size_t next = (gap + 1) & mask; all[next].key != 0; next = (next + 1) & mask) {
      if (((next - hash(all[next].key)) & mask) < ((next - gap) & mask)) continue;
      all[gap] = all[next];
      gap = next;
    }
    all[gap].key = 0;
    if (--size_ == 0 && large_ != nullptr) replace_large(nullptr);
  }

 private:
  static size_t hash(uintptr_t key) { return key * 0x9e3779b97f4a7c15 >> 32U; }
  static size_t bytes_for(size_t count) { return (count + 1) * sizeof(Slot); }

  // The key's slot, or the empty one where it belongs.
  static Slot& find(std::span<Slot> all, uintptr_t key) {
    const size_t mask = all.size() - 1;
    size_t index = hash(key) & mask;
    while (all[index].key != 0 && all[index].key != key) index = (index + 1) & mask;
    return all[index];
  }

  [[gnu::noinline]] bool grow() {
    const size_t count = slots().size() * 4;
    const long at =
        sys::call(SYS_mmap, 0, bytes_for(count), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    is_incomplete_ |= at < 0;
    if (at < 0) return false;
    auto* const larger = reinterpret_cast<Slot*>(at);
    larger->count = count;
    for (const Slot& slot : slots()) {
      if (slot.key != 0) find({larger + 1, count}, slot.key) = slot;
    }
    replace_large(larger);
    for (Slot& slot : few_) slot.key = 0;
    return true;
  }

  [[gnu::noinline]] void replace_large(Slot* other) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    Slot* const old = large_;
    large_ = other;
    if (old != nullptr) sys::call(SYS_munmap, old, bytes_for(old->count));
  }

  Slot* volatile large_ = nullptr;  // Its first slot only holds the number of the others.
  uint32_t size_ = 0;
  bool is_incomplete_ = false;
  Slot few_[32] = {};
};

[[gnu::tls_model("initial-exec")]] constinit thread_local LockSet own_locks;

uintptr_t key_of(pthread_mutex_t* mutex) { return reinterpret_cast<uintptr_t>(mutex); }
uintptr_t key_of(pthread_rwlock_t* lock) { return reinterpret_cast<uintptr_t>(lock) | kIsWriteLock; }

// A program may unmap a lock that it holds. This call compares the word, and then moves no waiter.
bool is_readable(const int* word) {
  return sys::call(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word + 1, 0) != -EFAULT;
}

// Waiters may set their flag in the same word at any time.
void write_id(int* word, pid_t tid) {
  const std::atomic_ref<int> shared(*word);
  for (int old = shared; !shared.compare_exchange_weak(old, (old & ~FUTEX_TID_MASK) | tid);) {
  }
}

}  // namespace

void note_taking(pthread_mutex_t* mutex) { own_locks.add(key_of(mutex)); }
void note_taking(pthread_rwlock_t* lock) { own_locks.add(key_of(lock)); }
void note_released(pthread_mutex_t* mutex) { own_locks.remove(key_of(mutex)); }
void note_released(pthread_rwlock_t* lock) { own_locks.remove(key_of(lock)); }

void sign_again(pthread_mutex_t* mutex) {
  for (bool is_current = false; !is_current;) {
    const uint32_t changes = changes_of_id;
    const pid_t tid = sys::own_tid();
    if (is_known_to_kernel(kind_of(mutex))) write_id(&mutex->__data.__lock, tid);
    if (mutex->__data.__owner != kInconsistent) std::atomic_ref(mutex->__data.__owner) = tid;
    is_current = changes == changes_of_id;
  }
}

void HeldLocks::capture(pid_t tid) {
  words_.clear();
  for (const LockSet::Slot& slot : own_locks.slots()) {
    if ((slot.key & kIsWriteLock) != 0) {
      int* writer = &reinterpret_cast<pthread_rwlock_t*>(slot.key & ~kIsWriteLock)->__data.__cur_writer;
      if (is_readable(writer) && *writer == tid) words_.push_back(writer);
    } else if (slot.key != 0) {
      add_if_held(reinterpret_cast<pthread_mutex_t*>(slot.key), tid);
    }
  }
  failed_ = words_.failed() || own_locks.is_incomplete();
}

void HeldLocks::add_if_held(pthread_mutex_t* mutex, pid_t tid) {
  auto& data = mutex->__data;
  if (!is_readable(&data.__lock) || !is_readable(&data.__kind) || !names_owner(data.__kind)) return;
  if (is_known_to_kernel(data.__kind) && (data.__lock & FUTEX_TID_MASK) == tid)
    words_.push_back(&data.__lock);
  if (data.__lock != 0 && data.__owner == tid) words_.push_back(&data.__owner);
}

void HeldLocks::restore(pid_t new_tid) const {
  for (int* word : words_) write_id(word, new_tid);
  changes_of_id = changes_of_id + 1;
}

}  // namespace hkc::ids
