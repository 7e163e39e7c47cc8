#include "src/cuda/backends/copy_pipeline.h"

#include "src/base/process/memory.h"
#include "src/cuda/backends/block.h"
#include "src/image/format.h"

namespace hkc::cuda::direct {
namespace {

constexpr uint64_t kSmallestBuffer = 2 * image::kChunkBytes;
// Enough for the image's reader and writer to use several cores and direct I/O.
constexpr uint64_t kLargestBuffer = 48 << 20;
constexpr const char* kCopyFailed = "can't copy device memory";

// Nothing overlaps the first batch's copy, and pinning takes time too, so a buffer is a small share.
uint64_t buffer_bytes_for(std::span<const image::Extent> ranges) {
  uint64_t total = 0;
  for (const image::Extent& range : ranges) total += range.size;
  return std::clamp(std::min(total / 16, available_memory() / 8), kSmallestBuffer, kLargestBuffer);
}

}  // namespace

CopyPipeline::CopyPipeline(std::span<const image::Extent> ranges) {
  uint64_t each = buffer_bytes_for(ranges);
  while (!buffers_.resize(kBuffers * round_up(each, image::kChunkBytes))) {
    each /= 2;
    if (each < kSmallestBuffer) fail(with_os_error("can't get buffers to copy device memory", ENOMEM));
  }
  madvise(buffers_.data(), buffers_.size(), MADV_HUGEPAGE);
  plan_batches(ranges, buffers_.size() / kBuffers);
  // Without pinning, or without events, the copies are slower and still right.
  pinned_ = HKC_CU(cuMemHostRegister_v2)(buffers_.data(), buffers_.size(), 0) == CUDA_SUCCESS;
  for (CUevent& event : copied_) {
    constexpr unsigned kFlags = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING;
    if (HKC_CU(cuEventCreate)(&event, kFlags) != CUDA_SUCCESS) event = nullptr;
  }
}

CopyPipeline::~CopyPipeline() {
  HKC_CU(cuStreamSynchronize)(CU_STREAM_LEGACY);  // After an error, copies may still use the buffers.
  for (CUevent event : copied_) {
    if (event != nullptr) HKC_CU(cuEventDestroy_v2)(event);
  }
  if (pinned_) HKC_CU(cuMemHostUnregister)(buffers_.data());
}

// A range is cut only where the image would cut it, so that unchanged data gives the same chunks next time.
void CopyPipeline::plan_batches(std::span<const image::Extent> ranges, uint64_t buffer_bytes) {
  char* next = nullptr;
  uint64_t room = 0;
  for (image::Extent rest : ranges) {
    while (rest.size > 0) {
      const uint64_t cut = (rest.address + room) / image::kChunkBytes * image::kChunkBytes;
      const uint64_t size = rest.size <= room ? rest.size : cut - std::min(cut, rest.address);
      if (size == 0) {
        next = buffers_.data() + batches_.size() % kBuffers * buffer_bytes;
        room = buffer_bytes;
        batches_.emplace_back();
        continue;
      }
      batches_.back().push_back({rest.address, size, next});
      next += size;
      room -= size;
      rest = {rest.address + size, rest.size - size};
    }
  }
}

void CopyPipeline::record_copied(size_t batch) {
  CUevent event = copied_[batch % kBuffers];
  if (event != nullptr) driver::check(HKC_CU(cuEventRecord)(event, CU_STREAM_LEGACY), kCopyFailed);
}

void CopyPipeline::await_copied(size_t batch) const {
  CUevent event = copied_[batch % kBuffers];
  driver::check(
      event != nullptr ? HKC_CU(cuEventSynchronize)(event) : HKC_CU(cuStreamSynchronize)(CU_STREAM_LEGACY),
      kCopyFailed);
}

void CopyPipeline::download(const std::function<void(Batch)>& consume) {
  size_t asked = 0;
  for (size_t batch = 0; batch < batches_.size(); ++batch) {
    for (; asked < std::min(batch + kBuffers, batches_.size()); ++asked) {
      for (const image::Target& part : batches_[asked]) {
        driver::check(HKC_CU(cuMemcpyDtoHAsync_v2)(part.memory, part.address, part.size, CU_STREAM_LEGACY),
                      kCopyFailed);
      }
      record_copied(asked);
    }
    await_copied(batch);
    consume(batches_[batch]);
  }
}

void CopyPipeline::upload(const std::function<void(Batch)>& produce) {
  for (size_t batch = 0; batch < batches_.size(); ++batch) {
    if (batch >= kBuffers) await_copied(batch - kBuffers);
    produce(batches_[batch]);
    for (const image::Target& part : batches_[batch]) {
      driver::check(HKC_CU(cuMemcpyHtoDAsync_v2)(part.address, part.memory, part.size, CU_STREAM_LEGACY),
                    kCopyFailed);
    }
    record_copied(batch);
  }
  driver::check(HKC_CU(cuStreamSynchronize)(CU_STREAM_LEGACY), kCopyFailed);
}

}  // namespace hkc::cuda::direct
