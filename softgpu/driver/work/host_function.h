// Host functions. They run one at a time on a thread of their own, while other streams go on.
#pragma once

#include <functional>

#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

// `function` is told of the context's fault, if there is one.
std::unique_ptr<Task> host_task(std::function<void(CUresult)> function);

// Unlike a stream callback, it is skipped after a fault.
class HostCommand : public Command {
 public:
  explicit HostCommand(const CUDA_HOST_NODE_PARAMS& what) : parameters(what) { require(what.fn); }

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_HOST; }
  void enqueue(Stream& stream) const override;

  const CUDA_HOST_NODE_PARAMS parameters;
};

}  // namespace softgpu::driver
