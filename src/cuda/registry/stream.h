// One of the app's streams: its queue, and what ties that to the driver.
//
// A thread's default stream can be named by no other thread. So while the worker has to submit for one, its
// work is diverted to a stand-in stream, and otherwise other threads learn of it only through its markers.
#pragma once

#include <optional>

#include "src/cuda/registry/markers.h"
#include "src/cuda/registry/opaque_kernels.h"

namespace hkc::cuda {

// Unlike a thread id, this is never used again.
uint64_t this_thread_number();

class Stream : public StreamQueue {
 public:
  // A per-thread stream is that of the calling thread.
  Stream(Context& context, Type type, CUstream handle);
  ~Stream();

  // Every queue in a context's group is a Stream.
  static Stream& of(StreamQueue& queue) { return static_cast<Stream&>(queue); }

  Context& context() const { return context_; }
  CUstream handle() const { return handle_; }
  // The thread of a per-thread stream, else 0.
  uint64_t owner() const { return owner_; }
  Markers& markers() { return markers_; }
  OpaqueKernels& opaque_kernels() { return opaque_kernels_; }
  const OpaqueKernels& opaque_kernels() const { return opaque_kernels_; }
  PoolClaim& pools() { return pools_; }
  // What `hkc audit` calls it. 0 until that has seen it.
  uint64_t audit_number() const { return audit_number_; }
  void set_audit_number(uint64_t number) { audit_number_ = number; }

  // Where its work goes now.
  CUstream target() const { return is_diverted_ ? stand_in_ : handle_; }
  // Whether every thread can name target().
  bool is_reachable() const { return type() != Type::per_thread || is_diverted_; }
  bool is_diverted() const { return is_diverted_; }
  void set_diverted(bool diverted) { is_diverted_ = diverted; }
  CUstream stand_in() const { return stand_in_; }
  void set_stand_in(CUstream stand_in) { stand_in_ = stand_in; }

  // Whether it is busy, and we can learn when it no longer is. What a per-thread stream runs past its last
  // marker is left for the driver's own lock to wait for.
  bool is_running() const { return is_busy() && (is_reachable() || markers_.size() > 0); }
  // Whether any thread can tell when all that has been submitted is done.
  bool is_marked_to_end() const { return !is_busy() || markers_.ends_at(timeline().begun()); }
  // Those of its timeline whose end we can learn of.
  WaitingOps waiting_ops() const;
  bool has_waiting_ops() const { return !timeline().has_finished(waiting_ops().newest()); }
  // Whether we have waited for one of those in vain.
  bool has_outlasted_a_wait() const { return !timeline().has_finished(outlasting_op_); }
  void note_outlasted_wait() { outlasting_op_ = waiting_ops().newest(); }

  // As retire(), and lets go of what was kept for that work.
  void note_finished(Position position, Clock::time_point not_before = {});
  // Returns how many answers in a row, this one included, have been errors.
  int count_failed_polls(bool failed) { return failed_polls_ = failed ? failed_polls_ + 1 : 0; }

  // It has one from its first variant on.
  StopChannel& channel() { return channel_.value(); }
  bool needs_new_channel() const;
  // Takes one of the context's spare channels. The old one is never used again.
  void change_channel();

  // A stream that is in use is not forgotten; see Pin.
  bool is_in_use() const { return pins_.any() || timeline().is_submitting(); }
  // Whether nothing would be lost if the app's handle went: no work to replay, and no kernel that may spin,
  // which a stop has to know of.
  bool can_be_forgotten() const;

 private:
  friend class Pin;

  Context& context_;
  CUstream handle_;
  uint64_t owner_;
  CUstream stand_in_ = nullptr;
  bool is_diverted_ = false;
  UseCount pins_;
  Markers markers_;
  int failed_polls_ = 0;
  uint64_t outlasting_op_ = 0;
  OpaqueKernels opaque_kernels_;
  PoolClaim pools_;
  std::optional<StopChannel> channel_;
  uint64_t audit_number_ = 0;
};

// Keeps a Stream, its handle and its Context alive while the lock is dropped.
class Pin {
 public:
  explicit Pin(Stream& stream) : stream_(&stream), use_(stream.pins_.enter()) {}

  Stream& operator*() const { return *stream_; }
  Stream* operator->() const { return stream_; }

 private:
  Stream* stream_;
  UseCount::Use use_;
};

// Calls `visit` for each of the context's streams in `subset`, until one returns true.
template <class Visit>
bool any_stream_of(Context& context, Subset subset, Visit visit) {
  return context.queues().any(subset, [&](StreamQueue& queue) { return visit(Stream::of(queue)); });
}

template <class Visit>
void each_stream_of(Context& context, Subset subset, Visit visit) {
  any_stream_of(context, subset, [&](Stream& stream) { return visit(stream), false; });
}

}  // namespace hkc::cuda
