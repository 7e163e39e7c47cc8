// Copies and fills. One can be held if the driver would not have touched its memory before returning, and
// would not have refused it: both hold for ranges that we know.
#include <new>

#include "src/cuda/api/handlers.h"
#include "src/cuda/api/lookup.h"
#include "src/cuda/submit/submit.h"

namespace hkc::cuda::api {
namespace {

struct Range {
  CUdeviceptr address = 0;
  uint64_t bytes = 1;
};

struct Reach {
  Range to;
  std::optional<Range> from;
};

// An array is not among the Allocations, so its range is one that is never found.
template <class Copy>
Reach reach_of_box(const Copy& copy, uint64_t to_bytes, uint64_t from_bytes) {
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST    ? reinterpret_cast<CUdeviceptr>(host)
           : type == CU_MEMORYTYPE_ARRAY ? 0
                                         : device;
  };
  return {{address(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
           to_bytes + copy.dstXInBytes + copy.WidthInBytes},
          Range{address(copy.srcMemoryType, copy.srcHost, copy.srcDevice),
                from_bytes + copy.srcXInBytes + copy.WidthInBytes}};
}

Reach reach_of_copy(const Call& call) {
  if (call.has(arg::bytes))
    return {{call[arg::to], call[arg::bytes]}, Range{call[arg::from], call[arg::bytes]}};
  if (const CUDA_MEMCPY2D* flat = call.get_or(arg::copy_2d, nullptr)) {
    const CUDA_MEMCPY2D& c = *flat;
    return reach_of_box(c, (c.dstY + c.Height - 1) * c.dstPitch, (c.srcY + c.Height - 1) * c.srcPitch);
  }
  if (call.get_or(arg::copy_3d, nullptr) == nullptr) return {};
  const CUDA_MEMCPY3D& c = *call[arg::copy_3d];
  return reach_of_box(c, ((c.dstZ + c.Depth - 1) * c.dstHeight + c.dstY + c.Height - 1) * c.dstPitch,
                      ((c.srcZ + c.Depth - 1) * c.srcHeight + c.srcY + c.Height - 1) * c.srcPitch);
}

Reach reach_of_fill(const Call& call) {
  const std::string_view name = call.entry().name;
  const uint64_t element = name.find("D32") != name.npos ? 4 : name.find("D16") != name.npos ? 2 : 1;
  if (call[arg::to] % element != 0) return {};
  const uint64_t before_last_row = call.has(arg::height) ? (call[arg::height] - 1) * call[arg::pitch] : 0;
  return {{call[arg::to], before_last_row + call[arg::width] * element}};
}

// Where the ends of a transfer lie, seen from the context that makes it.
struct Ends {
  bool known = true;
  bool any_on_device = false;
  bool all_on_device = true;
  bool foreign = false;  // One is in another context's device memory.
};

Ends ends_of(Allocations& allocations, const Reach& reach, const Context& context) {
  Ends ends;
  const auto add = [&](const Range& range) {
    const Allocation* found = allocations.find(range.address, range.bytes);
    const bool on_device = found != nullptr && found->on_device();
    ends.known = ends.known && found != nullptr;
    ends.any_on_device = ends.any_on_device || on_device;
    ends.all_on_device = ends.all_on_device && on_device;
    if (on_device)
      ends.foreign |=
          found->context != nullptr ? found->context != context.handle() : found->gpu != context.gpu();
  };
  add(reach.to);
  if (reach.from) add(*reach.from);
  return ends;
}

template <class Description>
void keep_description(OpaqueWork& work, driver::Argument<const Description*> name) {
  if (!work.call.has(name)) return;
  work.storage.resize(sizeof(Description) / sizeof(uint64_t) + 1);
  work.call.set(name, new (work.storage.data()) Description(*work.call[name]));
}

CUresult transfer(DeviceLock& lock, Call& call, Reach (*reach_of)(const Call&)) {
  Stream* stream = stream_of(lock, call);
  if (stream == nullptr) return forward(lock, call);
  const Pin pin(*stream);
  Context& context = stream->context();
  lock.app().device_writes += !call.is(Id::k_cuMemcpyDtoH_v2) && !call.is(Id::k_cuMemcpyDtoHAsync_v2);
  const auto ends = [&] { return ends_of(lock.allocations(), reach_of(call), context); };
  // In a default stream, a copy between two contexts is ordered against all of both.
  const bool in_default_stream =
      stream->type() == Stream::Type::legacy || stream->type() == Stream::Type::per_thread;
  if (in_default_stream && lock.registry().contexts().size() > 1 &&
      (call.is(Id::k_cuMemcpyPeer) || call.is(Id::k_cuMemcpyPeerAsync) || ends().foreign)) {
    settle(lock, nullptr);
  }
  OpaqueWork work{.call = call};
  // The forms without a stream block, unless they stay on the device.
  if (!call.has(arg::stream) && !ends().all_on_device) {
    return context.answer_wait(submit_in_turn(lock, *stream, work, Wait::like_driver));
  }
  return submit_or_hold(lock, *stream, work, [&] {
    // A copy from host to host is done when it returns, and another context would not wait for ours to free.
    const Ends found = ends();
    if (!found.known || !found.any_on_device || found.foreign) return false;
    keep_description(work, arg::copy_2d);
    keep_description(work, arg::copy_3d);
    return true;
  });
}

}  // namespace

CUresult copy(DeviceLock& lock, Call& call) { return transfer(lock, call, reach_of_copy); }

CUresult fill(DeviceLock& lock, Call& call) { return transfer(lock, call, reach_of_fill); }

// An asynchronous copy does so if it ends in pageable memory.
bool copy_blocks(const DeviceLock& lock, const Call& call, const Context& context) {
  const Reach reach = reach_of_copy(call);
  if (!call.has(arg::stream)) return !ends_of(lock.allocations(), reach, context).all_on_device;
  return reach.to.address != 0 && lock.allocations().find(reach.to.address, reach.to.bytes) == nullptr;
}

}  // namespace hkc::cuda::api
