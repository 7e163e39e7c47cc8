// The kinds of work in a stream's queue.
#pragma once

#include <memory>
#include <vector>

#include "src/cuda/kernels/launch.h"
#include "src/driver/call.h"

namespace hkc::cuda {

// Tickets give the order in which the app asked for things, across all streams.
using Ticket = uint64_t;

// A point in a stream: after its launches up to `seq`, and after its first `ops` operations of any kind.
struct Position {
  uint64_t seq = 0;
  uint64_t ops = 0;
};

// Work that can't skip itself: any call but the launch of a kernel that has variants.
struct OpaqueWork {
  driver::Call call;
  const void* object = nullptr;  // The event or graph that it uses. Uses of one object keep their order.
  bool records_event = false;
  bool may_wait = false;           // For the host, or for another stream.
  uint64_t ctas = 0;               // If it runs kernels: the most CTAs that they may have.
  std::shared_ptr<Kernel> kernel;  // If it launches a kernel that we know.
  std::vector<uint64_t> storage;   // What a held call's pointer arguments point to.
  uint64_t audit_number = audit::current_work();
};

// What the rules tell apart.
enum class WorkKind {
  opaque,
  opaque_kernels,  // Kernels that we have not analysed, which may wait for anything.
  short_launch,
  long_launch,
  seated_launch,  // See seating.h.
};

inline WorkKind kind_of(const OpaqueWork& work) {
  return work.ctas > 0 ? WorkKind::opaque_kernels : WorkKind::opaque;
}

inline WorkKind kind_of(const Launch& launch) {
  if (launch.remainder() != nullptr && launch.remainder()->must_start > 0) return WorkKind::seated_launch;
  return launch.may_be_long() ? WorkKind::long_launch : WorkKind::short_launch;
}

// How a kernel that has variants is launched.
enum class LaunchForm { original, variant };

// Something that the app has asked for and that the driver has not seen yet.
struct HeldWork {
  Ticket ticket = 0;
  std::unique_ptr<Launch> launch;
  std::unique_ptr<OpaqueWork> opaque;
  const void* object = nullptr;

  // The place in line of a thread that waits in its hook, or of a launch that is being submitted.
  bool is_placeholder() const { return !launch && !opaque; }
};

// A launch that the driver has, and that is not known to have finished.
struct PendingLaunch {
  std::unique_ptr<Launch> launch;
  Ticket ticket = 0;
  uint64_t seq = 0;  // Counts the stream's launches from 1.
  LaunchForm form = LaunchForm::variant;
};

}  // namespace hkc::cuda
