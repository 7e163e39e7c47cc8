#include "tools/probe/allocating_thread.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

#include "src/base/error.h"

namespace hkc::probe {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kBlocksHeld = 32;

std::atomic<bool> allocating{false};
std::atomic<uint64_t> blocks_made{0};
std::atomic<const void*> overwritten{nullptr};

class Block {
 public:
  // Mostly single pages, as most of the driver's ranges are.
  void map(uint64_t serial) {
    stamp_ = ~serial;
    bytes_ = serial % 16 == 0 ? 2 << 20 : serial % 4 == 0 ? 64 << 10 : kPageBytes;
    void* mapped = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    words_ = mapped == MAP_FAILED ? nullptr : static_cast<uint64_t*>(mapped);
    for (size_t i = 0; words_ != nullptr && i < bytes_ / sizeof(uint64_t); i += kStride) words_[i] = stamp_;
  }

  // One that was overwritten stays, since the mapping is now someone else's.
  void verify_and_unmap() {
    if (words_ == nullptr) return;
    for (size_t i = 0; i < bytes_ / sizeof(uint64_t); i += kStride) {
      if (words_[i] != stamp_) return overwritten.store(words_);
    }
    munmap(words_, bytes_);
  }

 private:
  static constexpr size_t kStride = 16 * kPageBytes / sizeof(uint64_t);

  uint64_t* words_ = nullptr;
  size_t bytes_ = 0;
  uint64_t stamp_ = 0;
};

}  // namespace

void start_allocating_thread() {
  if (allocating.exchange(true)) return;
  std::thread([] {
    for (std::array<Block, kBlocksHeld> blocks;; ++blocks_made) {
      Block& oldest = blocks[blocks_made % kBlocksHeld];
      oldest.verify_and_unmap();
      oldest.map(blocks_made);
      usleep(50);
    }
  }).detach();
}

void verify_allocations() {
  for (const uint64_t until = blocks_made + kBlocksHeld; allocating && blocks_made <= until;) usleep(1000);
  if (const void* address = overwritten) {
    fail(error("host memory that a thread mapped at {} during the checkpoint was overwritten", address));
  }
}

}  // namespace hkc::probe
