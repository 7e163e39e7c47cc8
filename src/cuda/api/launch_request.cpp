#include "src/cuda/api/launch_request.h"

#include <cstring>

namespace hkc::cuda {
namespace {

bool copy_extra(void** extra, uint32_t bytes, std::byte* block) {
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const size_t*>(extra[1]);
    } else {
      return false;
    }
  }
  if (buffer == nullptr || size == nullptr || *size < bytes) return false;
  std::memcpy(block, buffer, bytes);
  return true;
}

}  // namespace

LaunchRequest LaunchRequest::of(const driver::Call& call) {
  LaunchRequest request{.function = call[arg::function],
                        .parameters = call[arg::parameters],
                        .extra = call.get_or(arg::extra, nullptr)};
  if (call.has(arg::config)) {
    const CUlaunchConfig& config = *call[arg::config];
    request.shape = {{config.gridDimX, config.gridDimY, config.gridDimZ},
                     {config.blockDimX, config.blockDimY, config.blockDimZ},
                     config.sharedMemBytes};
    request.stream = config.hStream;
    request.attributes = repeatable_attributes(config);
  } else {
    request.shape = {{call[arg::grid_x], call[arg::grid_y], call[arg::grid_z]},
                     {call[arg::block_x], call[arg::block_y], call[arg::block_z]},
                     call[arg::shared_bytes]};
    request.stream = call[arg::stream];
    if (call.is(driver::Id::k_cuLaunchKernel)) request.attributes.emplace();
    if (call.is(driver::Id::k_cuLaunchCooperativeKernel))
      request.attributes = {
          {CUlaunchAttribute{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}}}};
  }
  return request;
}

driver::Call LaunchRequest::as_call(CUstream target) const {
  const auto& [grid, block, shared_bytes] = shape;
  return HKC_CALL(cuLaunchKernel)(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                  shared_bytes, target, parameters, extra);
}

bool LaunchRequest::copy_arguments(std::span<const ptx::Parameter> layout, KernelArguments& copy) const {
  std::byte* block = copy.block().data();
  if (parameters != nullptr && extra != nullptr) return false;
  if (layout.empty()) return true;
  if (extra != nullptr) return copy_extra(extra, end_of(layout), block);
  if (parameters == nullptr) return false;
  for (size_t i = 0; i < layout.size(); ++i) {
    if (parameters[i] == nullptr) return false;
    std::memcpy(block + layout[i].offset, parameters[i], layout[i].size);
  }
  return true;
}

}  // namespace hkc::cuda
