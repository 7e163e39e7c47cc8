// What the ledger knows of a stream and of a context.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "src/cuda/freeze_memory.h"
#include "src/cuda/gate.h"
#include "src/cuda/kernel.h"
#include "src/cuda/stream_set.h"

namespace hkc::cuda {

// A point in a stream: launches up to `seq`, and the first `ops` operations of any kind.
struct Position {
  uint64_t seq = 0;
  uint64_t ops = 0;
};

// An event of ours, which says when a stream has got to a position.
struct Marker {
  CUevent event = nullptr;
  Position position;
  Clock::time_point not_before;  // It had not been reached by then.
};

// Work that can't skip itself, so it must never be queued behind a launch that is then frozen.
struct Opaque {
  driver::Call call;
  const void* object = nullptr;  // The event or graph that it uses. Uses of one object keep their order.
  bool records_event = false;
  bool may_wait = false;           // For the host, or for another stream.
  uint64_t ctas = 0;               // If it runs kernels: the most CTAs that they may have.
  std::shared_ptr<Kernel> kernel;  // If it launches an original.
  std::vector<uint64_t> storage;   // What a held call's pointer arguments point to.
};

// Something that the app has asked for and the driver has not seen yet. With neither a launch nor a call it
// is the place in line of a thread that waits in its hook.
struct Held {
  uint64_t ticket = 0;
  std::unique_ptr<Launch> launch;
  std::unique_ptr<Opaque> opaque;
  const void* object = nullptr;

  bool is_place() const { return !launch && !opaque; }
};

// A resumed launch of a kernel that waits, of whose CTAs some that had started have yet to start again.
struct Seating {
  Records records;
  uint32_t seats = 0;
  uint32_t taken = 0;
  Clock::time_point since = Clock::now();  // When this turn began.
};

struct Stream {
  enum class Type { legacy, blocking, per_thread, non_blocking };
  enum class Stop { none, published, written, reading };

  Context* context = nullptr;
  Type type = Type::legacy;
  CUstream handle = nullptr;
  uint64_t owner = 0;  // The thread of a per-thread stream.
  // No other thread can name a per-thread stream. While we submit for it, its work goes to this one instead.
  CUstream stand_in = nullptr;
  bool diverted = false;
  bool destroyed = false;  // By the app. The handle lives on while there may be work to replay.
  int pins = 0;            // Threads that use this record without the lock.

  std::deque<Held> held;
  std::deque<std::unique_ptr<Launch>> pending;  // Submitted, and not known to have finished.
  std::deque<Marker> markers;
  bool polling = false;
  int watchers = 0;  // Threads that need the worker to poll it, whatever it runs.
  int failed_polls = 0;

  uint64_t next_seq = 1;
  uint64_t fence = 1;      // Launches before this one must run to their end: opaque work depends on them.
  uint64_t last_long = 0;  // The seq of the newest pending launch that may be long.
  uint64_t marked_seq = 0;
  Clock::time_point pending_since;  // The first pending launch did not start before this.
  // The sum of Launch::expected: over those that are pending, and over those behind the last marker.
  Clock::duration queued{0};
  Clock::duration unmarked{0};

  int submitting = 0;      // Calls that are on their way to the driver.
  bool launching = false;  // One of them is a variant's launch.
  uint64_t ops_begun = 0;
  Position submitted;
  uint64_t ops_finished = 0;
  uint64_t last_waiting_op = 0;  // The newest that may wait for the host or another stream.
  // The newest that runs kernels which we have not analysed, and so may wait too.
  uint64_t last_unseen_op = 0;
  uint64_t unseen_ctas = 0;   // Of the largest of those that has not finished.
  uint64_t outwaited_op = 0;  // We have given up waiting for such work up to here.

  // The original kernels since it was last idle, to name a long one.
  std::vector<std::shared_ptr<Kernel>> originals;
  uint64_t original_launches = 0;
  Clock::time_point originals_since;

  std::optional<Lane> lane;
  uint64_t seq_base = 0;  // The lane's number for a launch is seq - seq_base.
  uint64_t pool_bytes = 0;
  std::shared_ptr<Pools> own_pools;  // Once it has launched a kernel that waits.
  Pools* stop_pools = nullptr;       // Those that its last stop named.
  std::optional<Seating> seating;
  Stop stop = Stop::none;
  bool stop_may_land = false;  // The write that carries it is still on its way.

  // For its context's lists.
  size_t place = 0;
  size_t place_if_busy = 0;
  size_t place_if_in_play = 0;
  size_t place_if_stuck = 0;
  size_t place_if_destroyed = 0;

  CUstream queue() const { return diverted ? stand_in : handle; }
  bool reachable() const { return type != Type::per_thread || diverted; }
  bool stopped() const { return stop != Stop::none; }
  // What the driver has of it may have to be taken back, whatever comes behind.
  bool is_in_flux() const { return stopped() || seating.has_value(); }
  Pools& pools() const;
  bool busy() const { return ops_finished < ops_begun; }
  bool is_idle() const { return !busy() && !stopped() && held.empty(); }
  // What another thread's per-thread stream runs past its last marker is left to the driver's lock to wait
  // for.
  bool is_running() const { return busy() && (reachable() || !markers.empty()); }
  // If not, nothing in it can be stopped or is in the way of other work, and nobody is waiting for it.
  bool is_in_play() const {
    return submitting > 0 || has_freezable() || !held.empty() || is_in_flux() || watchers > 0;
  }
  bool is_destroyed() const { return destroyed; }
  bool may_be_stuck() const { return ops_finished < std::max(last_waiting_op, last_unseen_op); }
  // Once the app has destroyed it. A stop has to know of kernels that may spin.
  bool can_be_forgotten() const {
    return pins == 0 && held.empty() && !stopped() && !has_long() && !(may_be_stuck() && is_running());
  }
  bool may_wait() const { return ops_finished < last_waiting_op; }
  // Without a marker, no other thread would ever learn that a per-thread stream has finished.
  bool may_hang() const { return may_wait() || (ops_finished < last_unseen_op && reachable()); }
  bool has_freezable() const { return !pending.empty() && pending.back()->seq >= fence; }
  bool has_long() const { return last_long >= fence; }
  bool holds_before(uint64_t ticket) const { return !held.empty() && held.front().ticket < ticket; }
  void fence_all() { fence = next_seq; }
};

struct GpuLimits {
  int sm = 0;
  uint32_t multiprocessors = 0;
  uint32_t ctas = 0;  // This and the next three are for one multiprocessor.
  uint32_t threads = 0;
  uint32_t registers = 0;
  uint32_t shared_bytes = 0;
  uint32_t cta_shared_bytes = 0;
};

// From a stop until the launches that it froze have their places back; see room.h.
struct KeptRoom {
  std::optional<Clock::time_point> until;  // Empty until the context runs again.
};

struct Context {
  CUcontext handle = nullptr;
  CUdevice gpu = 0;
  GpuLimits limits;
  std::vector<std::unique_ptr<Stream>> streams;
  Stream* legacy = nullptr;
  std::unordered_map<uint64_t, Stream*> per_thread;  // By their owners.
  StreamSet<Stream, &Stream::busy, &Stream::place_if_busy> busy;
  StreamSet<Stream, &Stream::is_in_play, &Stream::place_if_in_play> in_play;
  StreamSet<Stream, &Stream::may_be_stuck, &Stream::place_if_stuck> may_be_stuck;
  StreamSet<Stream, &Stream::is_destroyed, &Stream::place_if_destroyed> destroyed;
  std::optional<KeptRoom> kept_room;
  std::vector<CUevent> spare_events;
  FreezeMemory memory;

  int about_to_capture = 0;
  int own_calls = 0;       // On the app's streams, under way. They would spoil a capture.
  bool capturing = false;  // Nothing is held or freezable, and we leave its streams alone.
  bool closing = false;
  uint64_t prepared_epoch = 0;  // Modules::epoch when all kernels were last prepared.

  CUresult fault = CUDA_SUCCESS;     // A sticky error. Such a context is never saved.
  CUresult deferred = CUDA_SUCCESS;  // Of held work; the next wait returns it.
};

inline Pools& Stream::pools() const { return own_pools ? *own_pools : context->memory.common; }

// Whether another thread can tell when all that has been submitted to a per-thread stream is done.
inline bool is_marked_to_end(const Stream& stream) {
  return !stream.busy() ||
         (!stream.markers.empty() && stream.markers.back().position.ops == stream.ops_begun);
}

inline bool is_same_or_related(const Stream& stream, const Stream& other) {
  using enum Stream::Type;
  return &stream == &other ||
         (stream.context == other.context && (stream.type == legacy || other.type == legacy) &&
          stream.type != non_blocking && other.type != non_blocking);
}

// Calls `visit` for each stream in play that `stream` is implicitly ordered against, until one returns true.
template <class Visit>
bool any_related(const Stream& stream, Visit visit) {
  if (stream.type == Stream::Type::non_blocking) return false;
  if (stream.type != Stream::Type::legacy) return visit(*stream.context->legacy);
  return stream.context->in_play.any([&](Stream& other) {
    return &other != &stream && other.type != Stream::Type::non_blocking && visit(other);
  });
}

// Keeps a stream's record and handle alive across waits.
class Pin {
 public:
  explicit Pin(Stream& stream) : stream_(&stream) { ++stream_->pins; }
  Pin(Pin&& other) noexcept : stream_(std::exchange(other.stream_, nullptr)) {}
  Pin& operator=(Pin&&) = delete;
  ~Pin() {
    if (stream_ != nullptr) --stream_->pins;
  }

  Stream& operator*() const { return *stream_; }
  Stream* operator->() const { return stream_; }

 private:
  Stream* stream_;
};

// Has the worker poll a stream, whatever it runs.
class Watch {
 public:
  explicit Watch(Stream& stream) : stream_(stream) {
    ++stream.watchers;
    stream.context->in_play.add(stream);
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { --stream_->watchers; }

 private:
  Pin stream_;
};

}  // namespace hkc::cuda
