// Kernel launches.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "softgpu/driver/code/module.h"
#include "softgpu/driver/work/stream.h"

namespace softgpu::driver {

class KernelCommand : public Command {
 public:
  // Copies the arguments. Refuses a launch that does not suit the function or the device.
  KernelCommand(const CUDA_KERNEL_NODE_PARAMS& what, const std::shared_ptr<Context>& context,
                bool cooperative);

  CUgraphNodeType type() const override { return CU_GRAPH_NODE_TYPE_KERNEL; }
  void enqueue(Stream& stream) const override;

  // Its kernelParams point into this command.
  const CUDA_KERNEL_NODE_PARAMS& parameters() const { return parameters_; }

 private:
  void check_shape() const;
  void copy_arguments(void** pointers, void** extra);
  Dim3 grid() const { return {parameters_.gridDimX, parameters_.gridDimY, parameters_.gridDimZ}; }
  Dim3 block() const { return {parameters_.blockDimX, parameters_.blockDimY, parameters_.blockDimZ}; }

  CUDA_KERNEL_NODE_PARAMS parameters_;
  std::shared_ptr<Function> function_;
  bool cooperative_;
  uint64_t capacity_ = 0;  // How many of its CTAs the device holds.
  std::vector<std::byte> arguments_;
  std::vector<void*> argument_pointers_;
};

}  // namespace softgpu::driver
