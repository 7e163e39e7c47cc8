// hkc's own operator new and delete, which turn to a ScratchHeap while one is in scope.
#include <algorithm>
#include <cstdlib>
#include <new>

#include "src/host/stopped/common/scratch_heap.h"

using hkc::host::ScratchHeap;

// CMakeLists.txt asks the linker for this, so that it takes this file even if a library has an operator new.
extern "C" const bool hkc_replaces_operator_new = true;

void* operator new(size_t size) {
  if (ScratchHeap* heap = ScratchHeap::current()) return heap->allocate(size);
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  if (ScratchHeap::current() == nullptr) std::free(memory);
}

void operator delete(void* memory, size_t) noexcept { operator delete(memory); }
