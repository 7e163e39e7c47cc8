#include "src/image/stopped/parallel.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <vector>

#include "src/sys/futex.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::image {

unsigned workers_for(uint64_t bytes) {
  constexpr uint64_t kBytesWorthAThread = 8 << 20;
  std::array<cpu_set_t, 8> allowed{};
  sys::call(SYS_sched_getaffinity, 0, sizeof(allowed), allowed.data());
  const unsigned cores = std::max(1, CPU_COUNT_S(sizeof(allowed), allowed.data()));
  return std::min<uint64_t>({1 + bytes / kBytesWorthAThread, cores + kIoDepth, kMaxWorkers});
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// The sanitizers keep thread-local data of their own.
void run_workers(unsigned workers, void (*work)(void*, unsigned), void* context) noexcept {
  std::vector<std::jthread> threads;
  for (unsigned worker = 1; worker < workers; ++worker) threads.emplace_back(work, context, worker);
  work(context, 0);
}

#else

namespace {

constexpr size_t kStackBytes = 256 << 10;

struct RawThread {
  void (*work)(void*, unsigned) = nullptr;
  void* context = nullptr;
  unsigned worker = 0;
  sys::Futex tid{0};  // The kernel clears it when the thread ends.

  void start(char* stack_top) {
    constexpr int kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                           CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
    const auto entry = [](void* argument) {
      const auto* self = static_cast<RawThread*>(argument);
      self->work(self->context, self->worker);
      return 0;
    };
    if (clone(entry, stack_top, kFlags, this, &tid, nullptr, &tid) < 0) tid = 0;
  }

  void join() const { sys::wait_until_zero(tid); }
};

}  // namespace

void run_workers(unsigned workers, void (*work)(void*, unsigned), void* context) noexcept {
  std::array<RawThread, kMaxWorkers> threads;
  sys::MappedVector<char> stacks;
  if (workers > 1 && stacks.resize((workers - 1) * kStackBytes)) {
    const uint64_t mask = sys::set_signal_mask(sys::kAllSignals);
    for (unsigned worker = 1; worker < workers; ++worker) {
      RawThread& thread = threads[worker];
      thread.work = work;
      thread.context = context;
      thread.worker = worker;
      thread.start(stacks.data() + worker * kStackBytes);
    }
    sys::set_signal_mask(mask);
  }
  work(context, 0);
  for (const RawThread& thread : threads) thread.join();
}

#endif

void FirstFailure::set(std::string_view what, int os_error) noexcept {
  if (failed_.exchange(true)) return;
  what.copy(what_.data(), what_.size() - 1);
  os_error_ = os_error;
}

}  // namespace hkc::image
