// Stream-ordered memory. It has its address at once, but can be touched only between the stream's allocation
// and its free. A graph's memory keeps its address after that, for the next launch.
#pragma once

#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

std::shared_ptr<Pool> make_pool(Device& device);
const std::shared_ptr<Pool>& default_pool(Device& device);

class AllocateCommand : public Command {
 public:
  AllocateCommand(const std::shared_ptr<Pool>& pool, uint64_t size, bool in_graph);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_MEM_ALLOC; }
  void enqueue(Stream& stream) const override;

  const uint64_t base;
};

class FreeCommand : public Command {
 public:
  FreeCommand(uint64_t base, bool in_graph);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_MEM_FREE; }
  void enqueue(Stream& stream) const override;

 private:
  uint64_t base_;
};

}  // namespace softgpu::driver
