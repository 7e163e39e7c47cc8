// One of the app's contexts.
#pragma once

#include <utility>
#include <vector>

#include "src/cuda/memory/freeze_memory.h"
#include "src/cuda/queue/stream_queue.h"
#include "src/cuda/registry/use_count.h"

namespace hkc::cuda {

// Whether `result` means that its context will never run anything again.
bool is_sticky(CUresult result);

class Context {
 public:
  Context(CUcontext handle, CUdevice gpu, const GpuLimits& limits, WorkOrder& order)
      : handle_(handle), gpu_(gpu), limits_(limits), queues_(order) {}

  CUcontext handle() const { return handle_; }
  CUdevice gpu() const { return gpu_; }
  const GpuLimits& limits() const { return limits_; }
  QueueGroup& queues() { return queues_; }
  FreezeMemory& memory() { return memory_; }

  // A non-blocking stream of ours, which carries the stops. Null until the first kernel is prepared.
  CUstream side_stream() const { return side_stream_; }
  void set_side_stream(CUstream stream) { side_stream_ = stream; }

  // Our events are used again and again. Null if none is spare.
  CUevent take_spare_event();
  void add_spare_event(CUevent event) { spare_events_.push_back(event); }

  // During a stream capture nothing is held or freezable here, and we leave the app's streams alone.
  bool is_capturing() const { return capturing_; }
  void set_capturing(bool capturing) { capturing_ = capturing; }
  // Threads that wait to begin a capture, and calls of ours on the app's streams, which would spoil one.
  UseCount& capture_waiters() { return capture_waiters_; }
  UseCount& own_calls() { return own_calls_; }

  // A thread is in a call that may destroy it.
  bool is_closing() const { return closing_; }
  void set_closing(bool closing) { closing_ = closing; }

  // Returns whether this Modules::epoch() is new to it.
  bool note_modules_epoch(uint64_t epoch) { return std::exchange(modules_epoch_, epoch) != epoch; }

  // A context that has had a fault is never saved.
  CUresult fault() const { return fault_; }
  void note_result(CUresult result);
  // Work that the app was told had been accepted has failed. Its next wait here gets `result`.
  void defer(CUresult result);
  // What to tell the app of a wait here, given the driver's answer.
  CUresult answer_wait(CUresult result);
  // It does not answer any more, so it counts as faulty whatever `result` is.
  void give_up(CUresult result) { fault_ = deferred_ = result; }

 private:
  CUcontext handle_;
  CUdevice gpu_;
  GpuLimits limits_;
  QueueGroup queues_;
  FreezeMemory memory_;
  CUstream side_stream_ = nullptr;
  std::vector<CUevent> spare_events_;
  bool capturing_ = false;
  UseCount capture_waiters_;
  UseCount own_calls_;
  bool closing_ = false;
  uint64_t modules_epoch_ = 0;
  CUresult fault_ = CUDA_SUCCESS;
  CUresult deferred_ = CUDA_SUCCESS;
};

}  // namespace hkc::cuda
