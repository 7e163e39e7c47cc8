// Stopping a stream's launches, and taking back what is left of them.
#pragma once

#include "src/cuda/ledger.h"

namespace hkc::cuda {

// Whether a stop would spare a checkpoint any wait for `stream`.
bool is_worth_stopping(const Stream& stream);

// Asks every launch that is not fenced to stop, through host memory alone, so that nothing can hold it up.
// No stream may be stopped already.
void publish_stops();

// The same for one stream that has pools of its own, outside a checkpoint.
void stop_alone(Stream& stream);

// For the worker: the next step with a stopped stream, which never waits for a kernel. After the last, what
// has not finished is at the front of the held work, and the stream is no longer stopped. Returns whether it
// moved on.
bool recover_step(Section& section, Stream& stream);

// Ends the process: going on would give a wrong result.
[[noreturn]] void abandon_app(const Error& why);

}  // namespace hkc::cuda
