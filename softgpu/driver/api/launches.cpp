// Launching kernels.
#include <span>

#include "softgpu/driver/code/kernel.h"
#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/work/event.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

void launch(const CUDA_KERNEL_NODE_PARAMS& what, CUstream handle, bool cooperative) {
  const auto stream = stream_for_work(handle);
  submit(*stream, std::make_shared<KernelCommand>(what, stream->context, cooperative));
}

}  // namespace

SOFTGPU_STREAM_CALL(cuLaunchKernel, _ptsz, 4000, CUfunction function, unsigned grid_x, unsigned grid_y,
                    unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                    unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments, extra},
         stream, false);
}

SOFTGPU_STREAM_CALL(cuLaunchCooperativeKernel, _ptsz, 9000, CUfunction function, unsigned grid_x,
                    unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                    unsigned shared_bytes, CUstream stream, void** arguments) {
  launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, arguments}, stream,
         true);
}

// Attributes that only allow overlap, or only tune, are ignored. Events fire when the kernel has ended.
SOFTGPU_STREAM_CALL(cuLaunchKernelEx, _ptsz, 11060, const CUlaunchConfig* config, CUfunction function,
                    void** arguments, void** extra) {
  require(given(config).attrs != nullptr || config->numAttrs == 0);
  bool cooperative = false;
  std::vector<CommandPtr> records;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    const CUlaunchAttributeValue& value = attribute.value;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      cooperative = value.cooperative != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      require(value.clusterDim.x * value.clusterDim.y * value.clusterDim.z <= 1,
              CUDA_ERROR_INVALID_CLUSTER_SIZE);
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
      if (controls().stats) say(fmt::format("launch with priority {}", value.priority));
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      require(value.sharedMemCarveout <= 100);
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
      records.push_back(std::make_shared<RecordCommand>(value.programmaticEvent.event));
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      records.push_back(std::make_shared<RecordCommand>(value.launchCompletionEvent.event));
    }
  }
  launch({function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
          config->blockDimY, config->blockDimZ, config->sharedMemBytes, arguments, extra},
         config->hStream, cooperative);
  for (const CommandPtr& record : records) submit(*stream_at(config->hStream), record);
}

}  // namespace softgpu::driver
