// Moves ranges of device memory through a few pinned buffers, so that the link and the host work at once.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "src/driver/driver.h"
#include "src/image/reader.h"
#include "src/sys/mapped_vector.h"

namespace hkc::cuda::direct {

// As much as fits one buffer: ranges of device memory, and where each lies in it, back to back.
using Load = std::span<const image::Target>;

// For the memory of one context, which must be current and at rest. Its functions fail() on an error.
class Conveyor {
 public:
  // Each range lies in one block.
  explicit Conveyor(std::span<const image::Extent> ranges);
  Conveyor(const Conveyor&) = delete;
  Conveyor& operator=(const Conveyor&) = delete;
  ~Conveyor();

  // These call their argument for each load, in the order of the ranges.
  void download(const std::function<void(Load)>& consume);
  void upload(const std::function<void(Load)>& produce);

 private:
  static constexpr size_t kBuffers = 3;

  void plan_loads(std::span<const image::Extent> ranges, uint64_t buffer_bytes);
  void mark(size_t load);
  void await(size_t load) const;

  sys::MappedVector<char> buffers_;
  bool pinned_ = false;
  std::vector<std::vector<image::Target>> loads_;
  std::array<CUevent, kBuffers> copied_{};
};

}  // namespace hkc::cuda::direct
