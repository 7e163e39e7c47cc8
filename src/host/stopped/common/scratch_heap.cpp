#include "src/host/stopped/common/scratch_heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "src/host/stopped/common/refusal.h"
#include "src/sys/syscall.h"

namespace hkc::host {

ScratchHeap::~ScratchHeap() {
  while (Chunk* chunk = last_) {
    last_ = chunk->previous;
    sys::call(SYS_munmap, chunk, chunk->size);
  }
}

void* ScratchHeap::allocate(size_t size) {
  constexpr size_t kChunk = 1 << 20;
  size = (size / alignof(Chunk) + 1) * alignof(Chunk);
  if (last_ == nullptr || size > last_->size - last_->used) {
    const size_t mapped = std::max(kChunk, sizeof(Chunk) + size);
    const long at =
        sys::call(SYS_mmap, 0, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at < 0) return take_from_reserve(size);
    last_ = new (reinterpret_cast<void*>(at)) Chunk{last_, mapped, sizeof(Chunk)};
  }
  return reinterpret_cast<char*>(last_) + std::exchange(last_->used, last_->used + size);
}

void* ScratchHeap::take_from_reserve(size_t size) {
  if (size > reserve_.capacity() - reserve_.size()) give_up("out of memory while saving the program's files");
  void* memory = reserve_.end();
  reserve_.resize(reserve_.size() + size);
  return memory;
}

}  // namespace hkc::host
