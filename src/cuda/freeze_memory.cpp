#include "src/cuda/freeze_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "src/cuda/own_memory.h"

namespace hkc::cuda {
namespace {

namespace abi = ptx::abi;

constexpr size_t kLanesAtOnce = 32;
constexpr uint64_t kControlStride = 128;  // A cache line each.
// A lane comes with records for this many CTAs. Beyond that, small allocations are not worth their time.
constexpr uint64_t kFirstRecords = 128;
constexpr uint64_t kFewestRecords = 1024;
// Leaves room for all that is held or replayed before the next launch looks.
constexpr uint64_t kLastSeq = abi::kNever - (1 << 24);

std::vector<Lane> make_lanes(CUstream side, CUdeviceptr pool_used) {
  const uint64_t record_bytes = Records{nullptr, kFirstRecords}.bytes();
  const uint64_t stride = sizeof(Lane::Shared) + record_bytes;
  const Pinned shared = allocate_pinned(kLanesAtOnce * stride);
  std::vector<std::byte> controls(kLanesAtOnce * kControlStride);
  std::vector<Lane> lanes(kLanesAtOnce);
  for (size_t i = 0; i < lanes.size(); ++i) {
    const size_t offset = i * stride;
    const size_t records = offset + sizeof(Lane::Shared);
    lanes[i].records = {
        std::make_shared<Pinned>(Pinned{shared.host + records, shared.device + records, record_bytes}),
        kFirstRecords};
    Lane::Shared* host = lanes[i].host = new (shared.host + offset) Lane::Shared;
    host->initial.mailbox = shared.device + offset + offsetof(Lane::Shared, mailbox);
    host->initial.work = shared.device + offset + offsetof(Lane::Shared, work);
    host->initial.dummy_pool_used = host->mailbox.pool_used = pool_used;
    std::memcpy(&controls[i * kControlStride], &host->initial, sizeof host->initial);
  }
  const CUdeviceptr first = place_on_device(side, controls.data(), controls.size());
  for (size_t i = 0; i < lanes.size(); ++i) lanes[i].control = first + i * kControlStride;
  return lanes;
}

bool needs_new_lane(const Stream& stream) {
  return !stream.lane || (stream.next_seq - stream.seq_base > kLastSeq && !stream.is_in_flux());
}

Status grow_records(Section& section, Stream& stream, uint64_t ctas) {
  Records records{nullptr, std::bit_ceil(std::max(ctas, kFewestRecords))};
  const auto buffer = add_buffer(section, *stream.context, records.bytes());
  if (!buffer) return buffer.error();
  records.buffer = *buffer;
  if (records.ctas > stream.lane->records.ctas) stream.lane->records = records;
  return {};
}

Status reserve_step(Section& section, Stream& stream, const Kernel& kernel, const Shape& shape) {
  if (needs_new_lane(stream)) {
    if (Status stocked = stock_lanes(section, *stream.context); !stocked) return stocked;
    if (needs_new_lane(stream)) change_lane(stream);
    return {};
  }
  if (stream.lane->records.ctas < shape.ctas()) return grow_records(section, stream, shape.ctas());
  return reserve_pool(section, stream, kernel, shape);
}

}  // namespace

Status prepare_freeze_memory(Section& section, Context& context) {
  if (context.memory.side != nullptr) return {};
  const auto made = attempt_in(section, context, [] {
    CUstream side = nullptr;
    driver::check(HKC_CU(cuStreamCreate)(&side, CU_STREAM_NON_BLOCKING),
                  "can't create a stream to stop it with");
    return std::pair(side, new_counter(side));
  });
  if (!made) return made.error();
  // A thread that lost the race leaves its few bytes to the context's end.
  if (context.memory.side == nullptr) std::tie(context.memory.side, context.memory.common.used) = *made;
  return stock_lanes(section, context);
}

Status stock_lanes(Section& section, Context& context) {
  FreezeMemory& memory = context.memory;
  if (!memory.spare_lanes.empty()) return {};
  const auto lanes =
      attempt_in(section, context, [&] { return make_lanes(memory.side, memory.common.used); });
  if (!lanes) return lanes.error();
  memory.spare_lanes.insert(memory.spare_lanes.end(), lanes->begin(), lanes->end());
  return {};
}

void change_lane(Stream& stream) {
  auto& spare = stream.context->memory.spare_lanes;
  Lane lane = std::move(spare.back());
  spare.pop_back();
  if (stream.lane) lane.records = stream.lane->records;
  stream.fence_all();  // The old lane's launches can no longer be stopped.
  stream.seq_base = stream.next_seq - lane.next_seq;
  stream.lane = std::move(lane);
}

bool is_reserved(const Stream& stream, const Kernel& kernel, const Shape& shape) {
  if (needs_new_lane(stream)) return false;
  if (kernel.variants->resume == nullptr) return true;
  return stream.lane->records.ctas >= shape.ctas() && has_pool(stream, kernel, shape);
}

Status reserve(Section& section, Stream& stream, const Kernel& kernel, const Shape& shape) {
  Status step = reserve_step(section, stream, kernel, shape);
  section.pass();
  return step;
}

void tidy_freeze_memory(Section& section, Context& context) {
  FreezeMemory& memory = context.memory;
  tidy_pools(section, context);
  std::vector<void*> unused;
  std::erase_if(memory.buffers, [&](const std::shared_ptr<Pinned>& buffer) {
    if (buffer.use_count() == 1) unused.push_back(buffer->host);
    return buffer.use_count() == 1;
  });
  if (unused.empty()) return;
  // What can't be freed is only wasted.
  static_cast<void>(attempt_in(section, context, [&] {
    for (void* host : unused) HKC_CU(cuMemFreeHost)(host);
  }));
}

}  // namespace hkc::cuda
