// Copies and fills, of up to three dimensions.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

enum class Place { kPageable, kPinned, kDevice };

// One end of a transfer.
struct Rows {
  uint64_t address = 0;
  uint64_t pitch = 0;
  uint64_t plane_pitch = 0;
  Place place = Place::kDevice;
};

struct Transfer {
  Rows to;
  Rows from;
  uint64_t width = 0;  // In bytes.
  uint64_t height = 1;
  uint64_t depth = 1;
  std::optional<uint32_t> pattern;  // A fill repeats these four bytes, and has no `from`.
  std::shared_ptr<std::vector<std::byte>> staged;

  uint64_t bytes() const { return width * height * depth; }
};

// The constructors refuse ranges that are not allocated. Memory that has been freed by the time that the
// transfer runs is a fault.
class CopyCommand : public Command {
 public:
  explicit CopyCommand(const CUDA_MEMCPY3D& what);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_MEMCPY; }
  void enqueue(Stream& stream) const override;

  // Reads a pageable source now, so that its owner may change it.
  void stage();

  const CUDA_MEMCPY3D parameters;
  Transfer transfer;
};

class FillCommand : public Command {
 public:
  explicit FillCommand(const CUDA_MEMSET_NODE_PARAMS& what);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_MEMSET; }
  void enqueue(Stream& stream) const override;

  const CUDA_MEMSET_NODE_PARAMS parameters;
  Transfer transfer;
};

}  // namespace softgpu::driver
