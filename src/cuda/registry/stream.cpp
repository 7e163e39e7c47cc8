#include "src/cuda/registry/stream.h"

#include <atomic>

namespace hkc::cuda {

uint64_t this_thread_number() {
  static std::atomic<uint64_t> threads{0};
  static thread_local const uint64_t number = ++threads;
  return number;
}

Stream::Stream(Context& context, Type type, CUstream handle)
    : StreamQueue(context.queues(), type),
      context_(context),
      handle_(handle),
      owner_(type == Type::per_thread ? this_thread_number() : 0),
      markers_(context),
      pools_(context.memory().pools()) {}

Stream::~Stream() {
  if (channel_) context_.memory().add_spare_channel(std::move(*channel_));
}

WaitingOps Stream::waiting_ops() const {
  WaitingOps ops = timeline().waiting_ops();
  // Work that is known to wait always gets a marker.
  if (!is_reachable()) ops.unanalysed = 0;
  return ops;
}

void Stream::note_finished(Position position, Clock::time_point not_before) {
  retire(position, not_before);
  markers_.drop_through(position);
  if (is_busy()) return;
  markers_.note_idle();
  opaque_kernels_.clear();
}

bool Stream::needs_new_channel() const {
  return !channel_ || (channel_->is_worn_out(next_seq()) && !may_be_taken_back());
}

void Stream::change_channel() {
  StopChannel next = context_.memory().take_spare_channel();
  if (channel_) next.set_arrays(channel_->arrays());
  fence_all();  // The old channel's launches can no longer be stopped.
  next.attach(next_seq());
  channel_ = std::move(next);
}

bool Stream::can_be_forgotten() const {
  return !is_in_use() && held().empty() && !is_stopped() && !has_long() &&
         !(is_in(Subset::may_stick) && is_running());
}

}  // namespace hkc::cuda
