// The pinned memory that CTAs are saved into.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "src/cuda/gate.h"
#include "src/cuda/kernel.h"

namespace hkc::cuda {

struct Context;
struct Stream;

// Mapped, pinned host memory, zero when new.
struct Pinned {
  std::byte* host = nullptr;
  CUdeviceptr device = 0;
  uint64_t bytes = 0;
};

// CTAs are saved into one pool, while others resume from the other.
struct Pools {
  CUdeviceptr used = 0;
  // It only ever rises: each stop places the pool so that the next slot is its first.
  uint64_t used_so_far = 0;
  std::array<std::shared_ptr<Pinned>, 2> pair;
  std::shared_ptr<Pinned> open;  // The one that the last stop named.

  uint64_t size() const { return pair[0] ? pair[0]->bytes : 0; }
};

// No more of a launch's CTAs than this can be resident at once.
uint64_t most_resident(const Context& context, const Kernel& kernel, const Shape& shape);
// The bytes that the slots of all of those take.
uint64_t pool_bytes_for(const Context& context, const Kernel& kernel, const Shape& shape);

// Whether the stream's pools are ready for such a launch.
bool has_pool(const Stream& stream, const Kernel& kernel, const Shape& shape);
// False if that would take more pinned memory than we allow ourselves.
bool can_have_pool(const Stream& stream, const Kernel& kernel, const Shape& shape);
// A step towards that.
Status reserve_pool(Section& section, Stream& stream, const Kernel& kernel, const Shape& shape);

// The stream no longer needs room in the common pools.
void release_pool(const Stream& stream);

// Picks an empty pool for the next stop. No stream that uses `pools` may be stopped.
void open_pool(Pools& pools);

struct SavedCta {
  uint64_t cta = 0;
  Slot slot;
};

// Takes the slots that `stream` left in the pool. Empty if another stream is just writing one that hides
// them.
std::optional<std::vector<SavedCta>> take_slots(const Stream& stream);

// With the context at rest: makes sure of an empty pool in each pair, and lets go of those that no stream
// has.
void tidy_pools(Section& section, Context& context);

}  // namespace hkc::cuda
