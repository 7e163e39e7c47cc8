#include "src/cuda/freeze/stop.h"

#include <algorithm>
#include <map>

namespace hkc::cuda {
namespace {

// The most that the stream can save at one stop: only one of its launches saves anything.
uint64_t most_saved(const Stream& stream) {
  uint64_t most = 0;
  for (const PendingLaunch& each : stream.pending()) {
    if (stream.is_freezable(each))
      most =
          std::max(most, each.launch->kernel().pool_bytes(stream.context().limits(), each.launch->shape()));
  }
  return most;
}

// `streams` all save into the same pair of pools.
void stop_together(const std::vector<Stream*>& streams) {
  PoolPair& pools = streams.front()->pools().pair();
  uint64_t needed = 0;
  for (const Stream* stream : streams) needed += most_saved(*stream);
  pools.open();
  const bool has_room_for_all = pools.opened() != nullptr && needed <= pools.opened()->memory().bytes;
  for (Stream* stream : streams) {
    if (!has_room_for_all)
      stream->fence_through(
          [](const PendingLaunch& each) { return each.launch->kernel().needs_slots_for_all(); });
    if (!is_worth_stopping(*stream)) continue;
    stream->update_seating();
    stream->channel().publish_stop(stream->fence(), pools, has_room_for_all);
    stream->advance_stop(Stream::Stop::published);
  }
}

// For a stream that has private pools.
void stop_alone(const DeviceLock& lock, Stream& stream) {
  lock.freeze().count_stop();
  if (is_worth_stopping(stream)) stop_together({&stream});
}

}  // namespace

bool is_worth_stopping(const Stream& stream) {
  if (!stream.has_freezable()) return false;
  // No other thread could tell when it has come to rest.
  if (!stream.is_reachable() && !stream.has_long()) return false;
  // A launch that can only drain does nothing about a stop but pass it on.
  const PendingLaunch& last = stream.pending().back();
  const bool is_alone = stream.pending().size() == 1 || last.seq == stream.fence();
  return !is_alone || last.launch->kernel().can_resume();
}

void publish_stops(const DeviceLock& lock) {
  lock.freeze().count_stop();
  for (const auto& context : lock.registry().contexts()) {
    // Calls in progress have not been waited for yet, and one that ends a context unmaps its mailboxes and
    // pools.
    if (context->is_closing()) continue;
    std::map<uint64_t, std::vector<Stream*>> by_pools;
    each_stream_of(*context, Subset::active, [&](Stream& stream) {
      if (is_worth_stopping(stream)) by_pools[stream.pools().pair().counter()].push_back(&stream);
    });
    for (const auto& [counter, streams] : by_pools) stop_together(streams);
    RoomReservation& room = context->queues().room();
    if (!by_pools.empty() || room.is_active()) room.begin();
  }
}

void change_turns(const DeviceLock& lock, Stream& stream) {
  stream.seating()->restart_turn();
  if (stream.seating()->seated() > 0) return stop_alone(lock, stream);
  each_stream_of(stream.context(), Subset::active, [&](Stream& other) {
    const bool holds_room = other.may_wait() && (other.seating() == nullptr || other.seating()->seated() > 0);
    if (other.pools().is_private() && holds_room && !other.is_stopped()) stop_alone(lock, other);
  });
}

}  // namespace hkc::cuda
