// The memory through which a context's variants are stopped and leave their records (ptx-inject/abi.h).
// It is all allocated before the launch that needs it, since allocation may wait for running kernels.
#pragma once

#include <memory>
#include <vector>

#include "ptx-inject/abi.h"
#include "src/cuda/pools.h"

namespace hkc::cuda {

// A stream's arrays: Mailbox::declined, and the WorkList's ctas, slots and seated.
struct Records {
  static constexpr uint64_t kMostSaved = 1 << 16;

  std::shared_ptr<Pinned> buffer;
  uint64_t ctas = 0;

  uint64_t saved() const { return std::min(ctas, kMostSaved); }
  uint64_t list_offset() const { return ctas; }
  uint64_t slots_offset() const { return 5 * ctas; }
  uint64_t seated_offset() const { return slots_offset() + 8 * saved(); }
  uint64_t bytes() const { return seated_offset() + saved(); }
};

// A Control and what goes with it. A lane outlives its stream, and its numbers go on rising, so a stop meant
// for the next stream can't reach the last one's launches.
struct Lane {
  struct Shared {
    ptx::abi::Mailbox mailbox;
    ptx::abi::WorkList work;
    ptx::abi::Control initial;
    ptx::abi::Control seen;  // Read back after a stop, as is the next.
    uint64_t pool_used = 0;
  };

  Shared* host = nullptr;
  CUdeviceptr control = 0;
  uint32_t next_seq = 1;
  Records records;
  Records published;  // Those that the mailbox names.
};

struct FreezeMemory {
  CUstream side = nullptr;  // Non-blocking; carries the stops.
  std::vector<Lane> spare_lanes;
  Pools common;
  uint64_t common_demand = 0;   // The sum of Stream::pool_bytes, of the streams that use those.
  uint64_t largest_demand = 0;  // The most that one has had.
  // A kernel that waits must always find room, so its stream gets pools of its own. Later streams reuse them.
  std::vector<std::shared_ptr<Pools>> own;
  std::vector<std::shared_ptr<Pinned>> buffers;  // All of them. Freeing waits for kernels, so it is put off.
};

// Creates the side stream.
Status prepare_freeze_memory(Section& section, Context& context);

// Whether `stream` has all that a launch of `kernel` in `shape` needs to be frozen.
bool is_reserved(const Stream& stream, const Kernel& kernel, const Shape& shape);
// A step towards that. Passes the gate again before it returns.
Status reserve(Section& section, Stream& stream, const Kernel& kernel, const Shape& shape);

// Makes sure that the context has a spare lane.
Status stock_lanes(Section& section, Context& context);
// Puts a spare lane in the place of the stream's own, which is never used again.
void change_lane(Stream& stream);

// With the context at rest: makes sure of an empty pool, and frees the buffers that nobody uses.
void tidy_freeze_memory(Section& section, Context& context);

}  // namespace hkc::cuda
