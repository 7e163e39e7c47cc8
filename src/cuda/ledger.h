// All that hkc knows of the app's use of the driver. Gate::lock guards every field.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <set>
#include <thread>
#include <unordered_map>
#include <vector>

#include "src/cuda/allocations.h"
#include "src/cuda/gate.h"
#include "src/cuda/modules.h"
#include "src/cuda/stream.h"

namespace hkc::cuda {

// The held uses of an event or a graph.
struct HeldUses {
  std::deque<uint64_t> tickets;
  uint64_t last_record = 0;
  std::optional<driver::Call> destroy;  // The app has asked for it already.
};

struct Ledger {
  enum class Phase {
    running,
    freezing,  // Held work stays held.
    at_rest,   // The checkpoint thread has the driver to itself.
    over,      // The process is exiting.
  };

  Gate gate;
  Phase phase = Phase::running;
  std::thread::id checkpointer;  // While it has the gate closed.
  Clock::time_point deadline;    // Of the checkpoint under way.
  bool first_use_told = false;
  bool initialised = false;
  bool rewriting = true;
  bool graphs_use_events = false;
  bool peer_access = false;
  bool uses_cupti = false;

  std::vector<std::unique_ptr<Context>> contexts;
  std::vector<std::unique_ptr<Context>> abandoned_contexts;  // Destroyed under a thread that used them.
  std::unordered_map<CUstream, Stream*> streams;
  Stream* last_stream = nullptr;  // The one last found there.
  std::vector<Stream*> captures;  // The streams where they began.
  Modules modules;
  Allocations allocations;
  std::set<CUmemoryPool> managed_pools;
  std::map<std::string, Error> lasting_blockers;

  // Tickets order all that the app asks for.
  uint64_t next_ticket = 1;
  uint64_t forced_through = 0;   // Work up to this ticket goes to the driver even behind a long launch.
  uint64_t unpaced_through = 0;  // Launches up to this one are not held for the sake of launch_form.h.
  uint64_t held_count = 0;
  std::unordered_map<const void*, HeldUses> held_uses;
  std::vector<driver::Call> overdue_destroys;
  std::vector<std::unique_ptr<Launch>> spare_launches;

  // Each rises when what it names may have changed.
  uint64_t stop_epoch = 1;
  uint64_t context_epoch = 1;
  uint64_t attributes_epoch = 1;
  uint64_t host_writes = 0;  // Copies to the device, and fills.

  Condition worker_alarm;
  uint64_t worker_alarms = 0;
  bool worker_started = false;
  bool worker_reaping = false;
  const Context* worker_in = nullptr;
  int waiters = 0;  // App threads that need the worker to watch the device for them.

  void wake_worker() {
    ++worker_alarms;
    worker_alarm.notify_all();
  }

  // Calls `visit` for each stream in one of the contexts' sets, such as &Context::busy, until one returns
  // true.
  template <class Set, class Visit>
  bool any_stream(Set Context::* set, Visit visit) const {
    for (const auto& context : contexts) {
      if ((*context.*set).any(visit)) return true;
    }
    return false;
  }

  template <class Set, class Wanted>
  std::vector<Pin> pin_streams(Set Context::* set, Wanted wanted) const {
    std::vector<Pin> pins;
    any_stream(set, [&](Stream& stream) {
      if (wanted(stream)) pins.emplace_back(stream);
      return false;
    });
    return pins;
  }
};

namespace detail {
extern std::atomic<Ledger*> the_ledger;
Ledger& create_ledger();
}  // namespace detail

// Never destroyed: hooks run before main and during exit.
inline Ledger& ledger() {
  Ledger* existing = detail::the_ledger.load(std::memory_order_acquire);
  return existing != nullptr ? *existing : detail::create_ledger();
}

// These two record what they have not seen before, and return with the gate open. Null means that the driver
// doesn't know it either, and will say so.
Context* current_context(Section& section);
Stream* find_stream(Section& section, CUstream handle, bool per_thread);

// The stream that `call` enqueues on.
Stream* stream_of(Section& section, const driver::Call& call);

Context* known_context(CUcontext handle);
void current_context_changed();
bool is_own_per_thread(const Stream& stream);

// The app is done with `stream`, which the worker destroys once nothing is left to replay.
void destroy_later(Stream& stream);
// For a stream that is gone and that nobody has pinned, and for a context that is gone.
void forget_stream(Stream& stream);
void forget_context(Context& context);

// No stream capture is left in `stream`.
void capture_ended(const Stream& stream);

}  // namespace hkc::cuda
