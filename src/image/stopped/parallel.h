// Work on several cores without pthread_create, which takes locks that a stopped thread may hold, and leaves
// cached stacks and malloc arenas behind.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "src/base/error.h"

namespace hkc::image {

inline constexpr unsigned kMaxWorkers = 64;
// Requests that keep a disk busy. As many workers again as cores wait for them.
inline constexpr unsigned kIoDepth = 4;

// How many workers are worth starting for so many bytes.
unsigned workers_for(uint64_t bytes);

// Calls `work` with 0 on this thread and with 1 to `workers` - 1 on raw threads, and waits for all. Threads
// that can't be started are left out, so the work must be claimed, not dealt. On a raw thread `work` may not
// allocate, throw or use thread-local data, errno included.
void run_workers(unsigned workers, void (*work)(void* context, unsigned worker), void* context) noexcept;

template <class Work>
void run_workers(unsigned workers, Work work) noexcept {
  run_workers(workers, [](void* context, unsigned worker) { (*static_cast<Work*>(context))(worker); }, &work);
}

// The first failure of any worker, kept without allocating.
class FirstFailure {
 public:
  void set(std::string_view what, int os_error = 0) noexcept;
  explicit operator bool() const { return failed_.load(std::memory_order_relaxed); }
  // For ordinary code, once the workers have ended.
  Error error() const {
    return os_error_ != 0 ? with_os_error(what_.data(), os_error_) : Error{what_.data()};
  }

 private:
  std::atomic<bool> failed_{false};
  int os_error_ = 0;
  std::array<char, 1024> what_{};
};

}  // namespace hkc::image
