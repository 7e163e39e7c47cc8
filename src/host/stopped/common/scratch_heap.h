// Lets code that runs while threads are stopped use strings and containers, though one of those threads may
// hold malloc's lock. It works through hkc's own operator new (src/host/operator_new.cpp), which libhkc.so
// keeps to itself, as it does libstdc++.
#pragma once

#include <cstddef>
#include <utility>

#include "src/sys/mapped_vector.h"

namespace hkc::host {

class ScratchHeap {
 public:
  // While one lives, new on its thread takes from `heap`, and delete does nothing. What was made under it
  // must not be destroyed outside one, since it goes with the heap. What was made outside must not grow under
  // one.
  class Scope {
   public:
    explicit Scope(ScratchHeap& heap) : outer_(std::exchange(in_scope, &heap)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { in_scope = outer_; }

   private:
    ScratchHeap* outer_;
  };

  // Before threads stop, so that the image has the reserve.
  ScratchHeap() { reserve_.reserve(kReserveBytes); }
  ScratchHeap(const ScratchHeap&) = delete;
  ScratchHeap& operator=(const ScratchHeap&) = delete;
  ~ScratchHeap();

  // Without its reserve, it must not be used.
  bool has_reserve() const { return !reserve_.failed(); }

  // Null outside a Scope.
  static ScratchHeap* current() { return in_scope; }

  // If the kernel has no memory to give, it takes from the reserve. If that runs out too, it ends the
  // process, since its callers can't fail.
  void* allocate(size_t size);
  // For a restarted process, which lacks the heap's mappings.
  void forget() { last_ = nullptr; }

 private:
  static constexpr size_t kReserveBytes = 4 << 20;

  struct alignas(std::max_align_t) Chunk {
    Chunk* previous;
    size_t size;
    size_t used;
  };

  void* take_from_reserve(size_t size);

  // Any other model of storage may call malloc at a thread's first use.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local ScratchHeap* in_scope = nullptr;

  Chunk* last_ = nullptr;
  sys::MappedVector<char> reserve_;
};

}  // namespace hkc::host
