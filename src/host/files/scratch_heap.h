// Lets code that runs while threads are stopped use strings and containers, though one of those threads may
// hold malloc's lock. It works by replacing operator new, which libhkc.so keeps to itself, as it does
// libstdc++.
#pragma once

#include <cstddef>

namespace hkc::host::files {

class ScratchHeap {
 public:
  // While one lives, new on its thread takes from `heap`, and delete does nothing.
  // What was made under it must not be destroyed outside one: it goes with the heap.
  class Scope {
   public:
    explicit Scope(ScratchHeap& heap) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  ScratchHeap() = default;
  ScratchHeap(const ScratchHeap&) = delete;
  ScratchHeap& operator=(const ScratchHeap&) = delete;
  ~ScratchHeap();

  // Null if the kernel has no memory to give.
  void* allocate(size_t size) noexcept;
  // For a restarted process, which lacks the heap's mappings.
  void forget() noexcept { last_ = nullptr; }

 private:
  struct alignas(std::max_align_t) Chunk {
    Chunk* previous;
    size_t size;
    size_t used;
  };

  Chunk* last_ = nullptr;
};

}  // namespace hkc::host::files
