// The way to all that hkc knows of the app's use of the driver.
//
// That state has one mutex, and can be reached only through a DeviceLock that holds it. What a function takes
// says what it may do:
//
//   DeviceLock&         It may drop the lock, to wait or to call the driver. Whatever its caller has read may
//                       be stale afterwards, and a Stream may be gone unless it is pinned.
//   const DeviceLock&   It keeps the lock throughout, as does a function that takes only parts of the state.
#pragma once

#include <cassert>
#include <map>
#include <set>

#include "src/cuda/registry/allocations.h"
#include "src/cuda/registry/gate.h"
#include "src/cuda/registry/modules.h"
#include "src/cuda/registry/registry.h"
#include "src/cuda/registry/worker_link.h"

namespace hkc::cuda {

// What the app has been seen to do. These facts are independent of each other.
struct AppFacts {
  bool has_called_init = false;
  bool is_initialised = false;
  bool is_exiting = false;
  bool allows_variants = true;
  bool graphs_use_events = false;
  bool has_peer_access = false;
  bool uses_cupti = false;
  uint64_t device_writes = 0;  // Counts copies to the device, and fills.
  std::set<CUmemoryPool> managed_pools;
  std::map<std::string, Error> lasting_blockers;  // One of each kind.
};

enum class Phase {
  running,
  freezing,    // Stops are published, and held work stays held.
  unblocking,  // A freeze is letting all work go on, since some that still runs may be waiting for it.
  at_rest,     // The checkpoint thread has the driver to itself.
  exited,      // The driver is being taken down, so the worker keeps out of it.
};

// The state of the one freeze that may be under way.
class FreezeState {
 public:
  Phase phase() const { return phase_; }
  bool is(Phase phase) const { return phase_ == phase; }
  bool lets_work_go_on() const { return is(Phase::running) || is(Phase::unblocking); }
  void enter(Phase phase) { phase_ = is(Phase::exited) ? phase_ : phase; }

  // Of the checkpoint under way.
  Clock::time_point deadline() const { return deadline_; }
  void set_deadline(Clock::time_point deadline) { deadline_ = deadline; }

  // If this has risen during a wait in the driver, it may be a stop that ended the wait.
  uint64_t stops() const { return stops_; }
  void count_stop() { ++stops_; }

 private:
  Phase phase_ = Phase::running;
  Clock::time_point deadline_;
  uint64_t stops_ = 0;
};

class DeviceLock : public GateLock {
 public:
  DeviceLock() : DeviceLock(state_of_process()) {}

  Registry& registry() const { return state().registry; }
  WorkOrder& order() const { return registry().order(); }
  Modules& modules() const { return state().modules; }
  Allocations& allocations() const { return state().allocations; }
  AppFacts& app() const { return state().app; }
  FreezeState& freeze() const { return state().freeze; }
  WorkerLink& worker() const { return state().worker; }

 private:
  struct State {
    Gate gate;
    Registry registry;
    Modules modules;
    Allocations allocations;
    AppFacts app;
    FreezeState freeze;
    WorkerLink worker;
  };

  static State& state_of_process();
  explicit DeviceLock(State& state) : GateLock(state.gate), state_(state) {}

  State& state() const {
    assert(is_held());
    return state_;
  }

  State& state_;
};

// Makes the app's call as it is.
inline CUresult forward(DeviceLock& lock, const driver::Call& call) {
  return lock.in_driver([&] { return driver::forward(call); });
}

}  // namespace hkc::cuda
