// Times the app's work by events, for `hkc audit`, and writes the times to its journal. Everything here calls
// the driver, so it belongs in DeviceLock::in_driver(). It has a mutex of its own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "src/driver/driver.h"

namespace hkc::cuda::timing {

// One of ours, which goes back to its context's spares. Null if none could be made.
using Event = std::shared_ptr<CUevent_st>;
Event take_event(CUcontext context);

// Ties the context's clock to the host's. It waits for an event, so it must come before any work there.
void start_clock(CUcontext context);
// Around a call that may destroy the context.
void pause_clock(CUcontext context);
void resume_clock(CUcontext context, bool destroyed);

struct Work {
  uint64_t number = 0;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::string variant;  // This and the next two are for a rewritten kernel.
  uint64_t ctas = 0;
  uint64_t threads = 0;
};

// Calls `submit`, which gives the work to the driver, between two events in its stream.
CUresult submit_timed(Work work, const std::function<CUresult()>& submit);

// Writes down the times of all work that has ended.
void collect();
// The same, once `work` is among it. For a blocking copy, whose second event is recorded only after its end.
void collect_finished(uint64_t work);

// The events that an executable graph records around its nodes.
struct GraphEvents {
  struct Part {
    uint64_t number = 0;  // As the journal has it.
    Event start;
    Event end;
  };
  std::vector<Part> parts;
  uint64_t newest_launch = 0;
  bool is_worth_waiting = true;
};

// `work` is about to launch the graph, and so to overwrite the times of its previous launch. So this waits
// until those have been read. That launch may be waiting for the host, so it gives up after some seconds.
void expect_launch(const std::shared_ptr<GraphEvents>& graph, uint64_t work);
// It has been refused after all.
void cancel_launch(uint64_t work);

}  // namespace hkc::cuda::timing
