// cudaDeviceProp, whose layout differs between major versions.
#pragma once

#include "softgpu/runtime/driver.h"

namespace softgpu::runtime {

inline int attribute_of(int device, CUdevice_attribute attribute) {
  int value = 0;
  DRIVER(cuDeviceGetAttribute, 2000)(&value, attribute, device);
  return value;
}

// Fills in what all versions have. Fields of features that softgpu lacks are zero.
template <class Properties>
void get_properties(Properties& properties, int device) {
  start_driver();
  properties = {};
  DRIVER(cuDeviceGetName, 2000)(properties.name, sizeof properties.name, device);
  DRIVER(cuDeviceGetUuid, 11040)(&properties.uuid, device);
  DRIVER(cuDeviceTotalMem, 3020)(&properties.totalGlobalMem, device);
  properties.sharedMemPerBlock = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  properties.regsPerBlock = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  properties.warpSize = attribute_of(device, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  properties.memPitch = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
  properties.maxThreadsPerBlock = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  properties.maxThreadsDim[0] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X);
  properties.maxThreadsDim[1] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y);
  properties.maxThreadsDim[2] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z);
  properties.maxGridSize[0] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
  properties.maxGridSize[1] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
  properties.maxGridSize[2] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
  properties.totalConstMem = attribute_of(device, CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY);
  properties.major = attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  properties.minor = attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  properties.textureAlignment = attribute_of(device, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT);
  properties.texturePitchAlignment = attribute_of(device, CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT);
  properties.multiProcessorCount = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  properties.canMapHostMemory = attribute_of(device, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
  properties.maxTexture1D = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH);
  properties.maxTexture2D[0] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH);
  properties.maxTexture2D[1] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT);
  properties.maxTexture2DLinear[0] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH);
  properties.maxTexture2DLinear[1] =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT);
  properties.maxTexture2DLinear[2] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH);
  properties.maxTexture3D[0] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH);
  properties.maxTexture3D[1] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT);
  properties.maxTexture3D[2] = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH);
  properties.maxTexture1DLayered[0] =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH);
  properties.maxTexture1DLayered[1] =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS);
  properties.maxTexture2DLayered[0] =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH);
  properties.maxTexture2DLayered[1] =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT);
  properties.maxTexture2DLayered[2] =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS);
  properties.concurrentKernels = attribute_of(device, CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS);
  properties.ECCEnabled = attribute_of(device, CU_DEVICE_ATTRIBUTE_ECC_ENABLED);
  properties.pciBusID = attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
  properties.asyncEngineCount = attribute_of(device, CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT);
  properties.unifiedAddressing = attribute_of(device, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING);
  properties.memoryBusWidth = attribute_of(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  properties.l2CacheSize = attribute_of(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  properties.accessPolicyMaxWindowSize =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE);
  properties.maxThreadsPerMultiProcessor =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  properties.streamPrioritiesSupported =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED);
  properties.globalL1CacheSupported = attribute_of(device, CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED);
  properties.localL1CacheSupported = attribute_of(device, CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED);
  properties.sharedMemPerMultiprocessor =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  properties.regsPerMultiprocessor =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  properties.managedMemory = attribute_of(device, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
  properties.multiGpuBoardGroupID = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD_GROUP_ID);
  properties.concurrentManagedAccess = attribute_of(device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
  properties.computePreemptionSupported =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED);
  properties.canUseHostPointerForRegisteredMem =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
  properties.cooperativeLaunch = attribute_of(device, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
  properties.sharedMemPerBlockOptin =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  properties.maxBlocksPerMultiProcessor =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  properties.reservedSharedMemPerBlock =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  properties.hostRegisterSupported = attribute_of(device, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
  properties.hostRegisterReadOnlySupported =
      attribute_of(device, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
  properties.memoryPoolsSupported = attribute_of(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  properties.ipcEventSupported = attribute_of(device, CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED);
}

}  // namespace softgpu::runtime
