#include "src/cuda/direct/conveyor.h"

#include "src/base/process/memory.h"
#include "src/cuda/direct/block.h"
#include "src/image/format.h"

namespace hkc::cuda::direct {
namespace {

constexpr uint64_t kSmallestBuffer = 2 * image::kChunkBytes;
// Enough for the image's reader and writer to use several cores and direct I/O.
constexpr uint64_t kLargestBuffer = 48 << 20;
constexpr const char* kCopyFailed = "can't copy device memory";

// Nothing overlaps the first load's copy, and pinning takes time too, so a buffer is a small share.
uint64_t buffer_bytes_for(std::span<const image::Extent> ranges) {
  uint64_t total = 0;
  for (const image::Extent& range : ranges) total += range.size;
  return std::clamp(std::min(total / 16, available_memory() / 8), kSmallestBuffer, kLargestBuffer);
}

}  // namespace

Conveyor::Conveyor(std::span<const image::Extent> ranges) {
  uint64_t each = buffer_bytes_for(ranges);
  while (!buffers_.resize(kBuffers * round_up(each, image::kChunkBytes))) {
    each /= 2;
    if (each < kSmallestBuffer) fail(with_os_error("can't get buffers to copy device memory", ENOMEM));
  }
  madvise(buffers_.data(), buffers_.size(), MADV_HUGEPAGE);
  plan_loads(ranges, buffers_.size() / kBuffers);
  // Without pinning, or without events, the copies are slower and still right.
  pinned_ = HKC_CU(cuMemHostRegister_v2)(buffers_.data(), buffers_.size(), 0) == CUDA_SUCCESS;
  for (CUevent& event : copied_) {
    constexpr unsigned kFlags = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING;
    if (HKC_CU(cuEventCreate)(&event, kFlags) != CUDA_SUCCESS) event = nullptr;
  }
}

Conveyor::~Conveyor() {
  HKC_CU(cuStreamSynchronize)(CU_STREAM_LEGACY);  // After an error, copies may still use the buffers.
  for (CUevent event : copied_) {
    if (event != nullptr) HKC_CU(cuEventDestroy_v2)(event);
  }
  if (pinned_) HKC_CU(cuMemHostUnregister)(buffers_.data());
}

// A range is cut only where the image would cut it, so that unchanged data gives the same chunks next time.
void Conveyor::plan_loads(std::span<const image::Extent> ranges, uint64_t buffer_bytes) {
  char* next = nullptr;
  uint64_t room = 0;
  for (image::Extent rest : ranges) {
    while (rest.size > 0) {
      const uint64_t cut = (rest.address + room) / image::kChunkBytes * image::kChunkBytes;
      const uint64_t size = rest.size <= room ? rest.size : cut - std::min(cut, rest.address);
      if (size == 0) {
        next = buffers_.data() + loads_.size() % kBuffers * buffer_bytes;
        room = buffer_bytes;
        loads_.emplace_back();
        continue;
      }
      loads_.back().push_back({rest.address, size, next});
      next += size;
      room -= size;
      rest = {rest.address + size, rest.size - size};
    }
  }
}

void Conveyor::mark(size_t load) {
  CUevent event = copied_[load % kBuffers];
  if (event != nullptr) driver::check(HKC_CU(cuEventRecord)(event, CU_STREAM_LEGACY), kCopyFailed);
}

void Conveyor::await(size_t load) const {
  CUevent event = copied_[load % kBuffers];
  driver::check(
      event != nullptr ? HKC_CU(cuEventSynchronize)(event) : HKC_CU(cuStreamSynchronize)(CU_STREAM_LEGACY),
      kCopyFailed);
}

void Conveyor::download(const std::function<void(Load)>& consume) {
  size_t asked = 0;
  for (size_t load = 0; load < loads_.size(); ++load) {
    for (; asked < std::min(load + kBuffers, loads_.size()); ++asked) {
      for (const image::Target& part : loads_[asked]) {
        driver::check(HKC_CU(cuMemcpyDtoHAsync_v2)(part.memory, part.address, part.size, CU_STREAM_LEGACY),
                      kCopyFailed);
      }
      mark(asked);
    }
    await(load);
    consume(loads_[load]);
  }
}

void Conveyor::upload(const std::function<void(Load)>& produce) {
  for (size_t load = 0; load < loads_.size(); ++load) {
    if (load >= kBuffers) await(load - kBuffers);
    produce(loads_[load]);
    for (const image::Target& part : loads_[load]) {
      driver::check(HKC_CU(cuMemcpyHtoDAsync_v2)(part.address, part.memory, part.size, CU_STREAM_LEGACY),
                    kCopyFailed);
    }
    mark(load);
  }
  driver::check(HKC_CU(cuStreamSynchronize)(CU_STREAM_LEGACY), kCopyFailed);
}

}  // namespace hkc::cuda::direct
