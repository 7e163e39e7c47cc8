#include "src/cuda/submit/reserve.h"

#include <bit>
#include <cstring>

#include "src/audit/journal.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda {
namespace {

constexpr size_t kChannelsAtOnce = 32;
constexpr uint64_t kControlStride = 128;  // A cache line each.
// Smaller allocations are not worth their time.
constexpr uint64_t kFewestCtasInArrays = 1024;

// Runs `body` in the driver, in `context`.
template <class Body>
auto attempt_in(DeviceLock& lock, const Context& context, Body body) {
  return lock.in_driver([&] {
    return attempt([&] {
      const InContext scope(context.handle());
      driver::check(scope.result(), "can't enter the context");
      return body();
    });
  });
}

// The next four are for the body of attempt_in(). Their memory lives as long as the context.

Pinned allocate_pinned(uint64_t bytes) {
  void* host = nullptr;
  driver::check(HKC_CU(cuMemHostAlloc)(&host, bytes, CU_MEMHOSTALLOC_DEVICEMAP),
                fmt::format("can't pin {} to freeze it into", format_bytes(bytes)));
  CUdeviceptr device = 0;
  driver::check(HKC_CU(cuMemHostGetDevicePointer_v2)(&device, host, 0), "can't map pinned memory");
  std::memset(host, 0, bytes);
  return {static_cast<std::byte*>(host), device, bytes};
}

CUdeviceptr place_on_device(CUstream side, const void* contents, size_t bytes) {
  CUdeviceptr address = 0;
  driver::check(HKC_CU(cuMemAlloc_v2)(&address, bytes), "can't allocate device memory to freeze it with");
  if (audit::active()) audit::note_allocation(address, bytes);
  driver::check(HKC_CU(cuMemcpyHtoDAsync_v2)(address, contents, bytes, side), "can't write to the device");
  driver::check(HKC_CU(cuStreamSynchronize)(side), "can't write to the device");
  return address;
}

CUdeviceptr make_counter(CUstream side) {
  const uint64_t zero = 0;
  return place_on_device(side, &zero, sizeof zero);
}

std::vector<StopChannel> make_channels(CUstream side, CUdeviceptr counter) {
  const Pinned all = allocate_pinned(kChannelsAtOnce * StopChannel::bytes());
  const auto memory_of = [&](size_t i) { return all.part(i * StopChannel::bytes(), StopChannel::bytes()); };
  std::vector<std::byte> controls(kChannelsAtOnce * kControlStride);
  for (size_t i = 0; i < kChannelsAtOnce; ++i) {
    const ptx::abi::Control control = StopChannel::lay_out(memory_of(i), counter);
    std::memcpy(&controls[i * kControlStride], &control, sizeof control);
  }
  const CUdeviceptr first = place_on_device(side, controls.data(), controls.size());
  std::vector<StopChannel> channels;
  channels.reserve(kChannelsAtOnce);
  for (size_t i = 0; i < kChannelsAtOnce; ++i)
    channels.emplace_back(memory_of(i), first + i * kControlStride);
  return channels;
}

// Pinned memory that is freed once nobody uses it.
Result<std::shared_ptr<const Pinned>> make_buffer(DeviceLock& lock, Context& context, uint64_t bytes) {
  const Result<Pinned> pinned = attempt_in(lock, context, [&] { return allocate_pinned(bytes); });
  if (!pinned) return pinned.error();
  return context.memory().adopt(*pinned);
}

Status grow_arrays(DeviceLock& lock, Stream& stream, uint64_t wanted) {
  const uint64_t ctas = std::bit_ceil(std::max(wanted, kFewestCtasInArrays));
  const auto buffer = make_buffer(lock, stream.context(), CtaArrays::bytes_for(ctas));
  if (!buffer) return buffer.error();
  if (ctas > stream.channel().arrays().ctas()) stream.channel().set_arrays({*buffer, ctas});
  return {};
}

Status grow_pair(DeviceLock& lock, Context& context, PoolPair& pair, uint64_t size) {
  if (size == 0) return {};
  const auto first = make_buffer(lock, context, size);
  const auto second = first ? make_buffer(lock, context, size) : first;
  if (!second) return second.error();
  if (size > pair.size()) pair.replace(*first, *second);
  return {};
}

Status raise_claim(DeviceLock& lock, Stream& stream, uint64_t bytes) {
  PoolClaim& claim = stream.pools();
  PoolPair& pair = claim.pair();
  Status grown = grow_pair(lock, stream.context(), pair, claim.size_to_grow_to(bytes));
  if (grown && &pair == &claim.pair()) claim.raise_to(bytes);
  return grown;
}

Status lease_private_pair(DeviceLock& lock, Stream& stream, uint64_t bytes) {
  Context& context = stream.context();
  PoolClaim& claim = stream.pools();
  const uint64_t limit = claim.private_limit();
  Pools::Lease lease = context.memory().pools().lease();
  if (!lease) {
    const auto counter =
        attempt_in(lock, context, [side = context.side_stream()] { return make_counter(side); });
    if (!counter) return counter.error();
    context.memory().pools().add_private(*counter);
    return {};
  }
  const uint64_t earlier = claim.bytes();
  Status grown =
      grow_pair(lock, context, lease->pair, lease->pair.size_to_grow_to(std::max(bytes, earlier), limit));
  if (grown && !claim.is_private() && claim.bytes() == earlier) claim.make_private(std::move(lease));
  return grown;
}

uint64_t pool_bytes_of(const Stream& stream, const Launch& launch) {
  return launch.kernel().pool_bytes(stream.context().limits(), launch.shape());
}

Status reserve_next_missing(DeviceLock& lock, Stream& stream, const Launch& launch) {
  if (stream.needs_new_channel()) {
    Status stocked = ensure_spare_channel(lock, stream.context());
    if (stocked && stream.needs_new_channel()) stream.change_channel();
    return stocked;
  }
  if (stream.channel().arrays().ctas() < launch.shape().ctas())
    return grow_arrays(lock, stream, launch.shape().ctas());
  if (launch.kernel().needs_slots_for_all() && !stream.pools().is_private())
    return lease_private_pair(lock, stream, pool_bytes_of(stream, launch));
  return raise_claim(lock, stream, pool_bytes_of(stream, launch));
}

}  // namespace

Status prepare_freeze_memory(DeviceLock& lock, Context& context) {
  if (context.side_stream() != nullptr) return {};
  const auto made = attempt_in(lock, context, [] {
    CUstream side = nullptr;
    driver::check(HKC_CU(cuStreamCreate)(&side, CU_STREAM_NON_BLOCKING),
                  "can't create a stream to stop it with");
    return std::pair(side, make_counter(side));
  });
  if (!made) return made.error();
  // A thread that lost the race leaves its few bytes to the context's end.
  if (context.side_stream() == nullptr) {
    context.set_side_stream(made->first);
    context.memory().pools().shared() = PoolPair(made->second);
  }
  return ensure_spare_channel(lock, context);
}

bool is_reserved(Stream& stream, const Launch& launch) {
  if (stream.needs_new_channel()) return false;
  if (!launch.kernel().can_resume()) return true;
  return stream.channel().arrays().ctas() >= launch.shape().ctas() &&
         stream.pools().covers(pool_bytes_of(stream, launch), launch.kernel().needs_slots_for_all());
}

bool can_reserve(Stream& stream, const Launch& launch) {
  const uint64_t bytes = pool_bytes_of(stream, launch);
  const PoolClaim& claim = stream.pools();
  return !launch.kernel().needs_slots_for_all() || bytes <= claim.private_limit() ||
         (claim.is_private() && bytes <= claim.pair().size());
}

Status reserve_more(DeviceLock& lock, Stream& stream, const Launch& launch) {
  Status step = reserve_next_missing(lock, stream, launch);
  lock.pass_gate();
  return step;
}

Status ensure_spare_channel(DeviceLock& lock, Context& context) {
  FreezeMemory& memory = context.memory();
  if (memory.has_spare_channel()) return {};
  auto channels =
      attempt_in(lock, context, [side = context.side_stream(), counter = memory.pools().shared().counter()] {
        return make_channels(side, counter);
      });
  if (!channels) return channels.error();
  for (StopChannel& channel : *channels) memory.add_spare_channel(std::move(channel));
  return {};
}

void tidy_freeze_memory(DeviceLock& lock, Context& context) {
  context.memory().pools().tidy([&](PoolPair& pair) {
    if (pair.is_used_up()) {
      if (const auto fresh = make_buffer(lock, context, pair.size())) pair.replace_one(*fresh);
    }
    pair.close();
  });
  const std::vector<Pinned> unused = context.memory().take_unused();
  if (unused.empty()) return;
  // What can't be freed is only wasted.
  static_cast<void>(attempt_in(lock, context, [&] {
    for (const Pinned& each : unused) HKC_CU(cuMemFreeHost)(each.host);
  }));
}

}  // namespace hkc::cuda
