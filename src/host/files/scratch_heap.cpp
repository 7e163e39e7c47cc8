#include "src/host/files/scratch_heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace hkc::host::files {
namespace {

// Any other model may call malloc at a thread's first use.
[[gnu::tls_model("initial-exec")]] constinit thread_local ScratchHeap* in_scope = nullptr;

}  // namespace

ScratchHeap::Scope::Scope(ScratchHeap& heap) noexcept { in_scope = &heap; }

ScratchHeap::Scope::~Scope() { in_scope = nullptr; }

ScratchHeap::~ScratchHeap() {
  while (Chunk* chunk = last_) {
    last_ = chunk->previous;
    munmap(chunk, chunk->size);
  }
}

void* ScratchHeap::allocate(size_t size) noexcept {
  constexpr size_t kChunk = 1 << 20;
  size = (size / alignof(Chunk) + 1) * alignof(Chunk);
  if (last_ == nullptr || size > last_->size - last_->used) {
    const size_t mapped = std::max(kChunk, sizeof(Chunk) + size);
    void* memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    last_ = new (memory) Chunk{last_, mapped, sizeof(Chunk)};
  }
  return reinterpret_cast<char*>(last_) + std::exchange(last_->used, last_->used + size);
}

}  // namespace hkc::host::files

using hkc::host::files::in_scope;

void* operator new(size_t size) {
  // If even the kernel has none, malloc's own spare memory is a better bet than ending the app.
  void* memory = in_scope != nullptr ? in_scope->allocate(size) : nullptr;
  if (memory == nullptr) memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  if (in_scope == nullptr) std::free(memory);
}

void operator delete(void* memory, size_t) noexcept { operator delete(memory); }
