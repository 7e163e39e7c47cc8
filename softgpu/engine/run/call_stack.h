// A warp's frames and local memory.
#pragma once

#include <memory>
#include <vector>

#include "softgpu/engine/code.h"
#include "softgpu/engine/run/random.h"

namespace softgpu {

// One activation of a function, by the lanes that called it together.
struct Frame {
  const Code* code = nullptr;
  Frame* caller = nullptr;
  const Op* call = nullptr;
  Mask lanes = 0;  // Those that have yet to return.
  u32 depth = 0;
  u32 local_base = 0;  // In each lane's local memory.
  std::vector<RowUnit> rows;

  u32 local_end() const { return local_base + code->local_bytes; }
};

class CallStack {
 public:
  // A frame with poisoned registers and local memory. Faults if the stack overflows.
  Frame& push(const Code& code, Frame* caller, const Op* call, Mask lanes, Random& random);
  // `lanes` return from `frame`, or exit from it and all its callers.
  void pop(Frame& frame, Mask lanes);
  void abandon(Frame& frame, Mask lanes);

  // A push may move local memory.
  std::byte* local(u32 lane) { return local_.data() + size_t{lane} * stride_; }
  u32 stride() const { return stride_; }

 private:
  void reserve_local(u32 bytes);

  std::vector<std::unique_ptr<Frame>> frames_;
  std::vector<Frame*> unused_;
  std::vector<std::byte> local_;
  u32 stride_ = 0;
};

}  // namespace softgpu
