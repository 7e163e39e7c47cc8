// Moves ranges of device memory through a few pinned buffers, so that copies overlap the host's work on the
// data.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "src/driver/driver.h"
#include "src/image/reader.h"
#include "src/sys/mapped_vector.h"

namespace hkc::cuda::direct {

// A batch is as much as fits one buffer: ranges of device memory, and where each lies in it, back to back.
using Batch = std::span<const image::Target>;

// For the memory of one context, which must be current and at rest. Its functions fail() on an error.
class CopyPipeline {
 public:
  // Each range lies in one block.
  explicit CopyPipeline(std::span<const image::Extent> ranges);
  CopyPipeline(const CopyPipeline&) = delete;
  CopyPipeline& operator=(const CopyPipeline&) = delete;
  ~CopyPipeline();

  // These call their argument for each batch, in the order of the ranges.
  void download(const std::function<void(Batch)>& consume);
  void upload(const std::function<void(Batch)>& produce);

 private:
  static constexpr size_t kBuffers = 3;

  void plan_batches(std::span<const image::Extent> ranges, uint64_t buffer_bytes);
  void record_copied(size_t batch);
  void await_copied(size_t batch) const;

  sys::MappedVector<char> buffers_;
  bool pinned_ = false;
  std::vector<std::vector<image::Target>> batches_;
  std::array<CUevent, kBuffers> copied_{};
};

}  // namespace hkc::cuda::direct
