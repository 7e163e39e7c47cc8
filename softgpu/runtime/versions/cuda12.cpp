// The calls whose form is that of CUDA 12 alone. The headers are CUDA 13's, so their declarations of these
// names are moved out of the way.
#define cudaMemAdvise cudaMemAdvise_in_13
#define cudaGraphAddNode cudaGraphAddNode_in_13
#define cudaGraphGetEdges cudaGraphGetEdges_in_13
#define cudaGraphNodeGetDependencies cudaGraphNodeGetDependencies_in_13
#define cudaGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes_in_13
#define cudaGraphAddDependencies cudaGraphAddDependencies_in_13
#define cudaGraphRemoveDependencies cudaGraphRemoveDependencies_in_13
#include "softgpu/runtime/context.h"
#include "softgpu/runtime/graph_nodes.h"
#include "softgpu/runtime/properties.h"
#include "softgpu/runtime/registry.h"
#undef cudaMemAdvise
#undef cudaGraphAddNode
#undef cudaGraphGetEdges
#undef cudaGraphNodeGetDependencies
#undef cudaGraphNodeGetDependentNodes
#undef cudaGraphAddDependencies
#undef cudaGraphRemoveDependencies

namespace softgpu::runtime {

// The headers have macros of their own for these two names, so only the assembler gets to see them.
using Prefetch12 = cudaError_t(const void*, size_t, int, cudaStream_t);
SOFTGPU_VISIBLE Prefetch12 prefetch_in_12 asm("cudaMemPrefetchAsync");
SOFTGPU_VISIBLE Prefetch12 prefetch_in_12_ptsz asm("cudaMemPrefetchAsync_ptsz");
using UpdateCapture12 = cudaError_t(cudaStream_t, cudaGraphNode_t*, size_t, unsigned);
SOFTGPU_VISIBLE UpdateCapture12 update_capture_in_12 asm("cudaStreamUpdateCaptureDependencies");
SOFTGPU_VISIBLE UpdateCapture12 update_capture_in_12_ptsz asm("cudaStreamUpdateCaptureDependencies_ptsz");

// The layout of CUDA 12's cudaDeviceProp.
struct DeviceProperties12 {
  char name[256];
  cudaUUID_t uuid;
  char luid[8];
  unsigned luidDeviceNodeMask;
  size_t totalGlobalMem, sharedMemPerBlock;
  int regsPerBlock, warpSize;
  size_t memPitch;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
  size_t totalConstMem;
  int major, minor;
  size_t textureAlignment, texturePitchAlignment;
  int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated, canMapHostMemory, computeMode,
      maxTexture1D, maxTexture1DMipmap, maxTexture1DLinear, maxTexture2D[2], maxTexture2DMipmap[2],
      maxTexture2DLinear[3], maxTexture2DGather[2], maxTexture3D[3], maxTexture3DAlt[3], maxTextureCubemap,
      maxTexture1DLayered[2], maxTexture2DLayered[3], maxTextureCubemapLayered[2], maxSurface1D,
      maxSurface2D[2], maxSurface3D[3], maxSurface1DLayered[2], maxSurface2DLayered[3], maxSurfaceCubemap,
      maxSurfaceCubemapLayered[2];
  size_t surfaceAlignment;
  int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver, asyncEngineCount,
      unifiedAddressing, memoryClockRate, memoryBusWidth, l2CacheSize, persistingL2CacheMaxSize,
      maxThreadsPerMultiProcessor, streamPrioritiesSupported, globalL1CacheSupported, localL1CacheSupported;
  size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor, managedMemory, isMultiGpuBoard, multiGpuBoardGroupID, hostNativeAtomicSupported,
      singleToDoublePrecisionPerfRatio, pageableMemoryAccess, concurrentManagedAccess,
      computePreemptionSupported, canUseHostPointerForRegisteredMem, cooperativeLaunch,
      cooperativeMultiDeviceLaunch;
  size_t sharedMemPerBlockOptin;
  int pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost, maxBlocksPerMultiProcessor,
      accessPolicyMaxWindowSize;
  size_t reservedSharedMemPerBlock;
  int hostRegisterSupported, sparseCudaArraySupported, hostRegisterReadOnlySupported,
      timelineSemaphoreInteropSupported, memoryPoolsSupported, gpuDirectRDMASupported;
  unsigned gpuDirectRDMAFlushWritesOptions;
  int gpuDirectRDMAWritesOrdering;
  unsigned memoryPoolSupportedHandleTypes;
  int deferredMappingCudaArraySupported, ipcEventSupported, clusterLaunch, unifiedFunctionPointers,
      reserved[63];
};

SOFTGPU_CALL(cudaRuntimeGetVersion, int* version) { given(version) = 12080; }

SOFTGPU_CALL(cudaGetDeviceProperties_v2, DeviceProperties12* properties, int device) {
  get_properties(given(properties), device);
  properties->clockRate = attribute_of(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  properties->memoryClockRate = attribute_of(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  properties->deviceOverlap = attribute_of(device, CU_DEVICE_ATTRIBUTE_GPU_OVERLAP);
  properties->maxTexture1DLinear = attribute_of(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
}

SOFTGPU_CALL(cudaThreadSynchronize) { check(cudaDeviceSynchronize()); }
SOFTGPU_CALL(cudaThreadExit) { reset_device(); }

SOFTGPU_CALL(cudaGraphAddNode, cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
             size_t count, cudaGraphNodeParams* what) {
  add_any_node(node, graph, after, count, given(what));
}

SOFTGPU_CALL(cudaMemAdvise, const void* pointer, size_t size, cudaMemoryAdvise advice, int device) {
  use_context();
  DRIVER(cuMemAdvise, 8000)(pointer, size, advice, device);
}

SOFTGPU_STREAM_CALL(prefetch_in_12, _ptsz, const void* pointer, size_t size, int device,
                    cudaStream_t stream) {
  use_context();
  DRIVER(cuMemPrefetchAsync, 8000)(pointer, size, device, stream);
}

SOFTGPU_STREAM_CALL(cudaStreamGetCaptureInfo_v2, _ptsz, cudaStream_t stream, cudaStreamCaptureStatus* status,
                    unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t** tail, size_t* count) {
  use_context();
  DRIVER(cuStreamGetCaptureInfo, 11030)(stream, status, id, graph, tail, count);
}

SOFTGPU_STREAM_CALL(update_capture_in_12, _ptsz, cudaStream_t stream, cudaGraphNode_t* nodes, size_t count,
                    unsigned flags) {
  use_context();
  DRIVER(cuStreamUpdateCaptureDependencies, 11030)(stream, nodes, count, flags);
}

SOFTGPU_CALL(cudaGraphGetEdges, cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
             size_t* count) {
  use_context();
  DRIVER(cuGraphGetEdges, 10000)(graph, from, to, count);
}

SOFTGPU_CALL(cudaGraphNodeGetDependencies, cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  use_context();
  DRIVER(cuGraphNodeGetDependencies, 10000)(node, nodes, count);
}

SOFTGPU_CALL(cudaGraphNodeGetDependentNodes, cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  use_context();
  DRIVER(cuGraphNodeGetDependentNodes, 10000)(node, nodes, count);
}

SOFTGPU_CALL(cudaGraphAddDependencies, cudaGraph_t graph, const cudaGraphNode_t* from,
             const cudaGraphNode_t* to, size_t count) {
  use_context();
  DRIVER(cuGraphAddDependencies, 10000)(graph, from, to, count);
}

SOFTGPU_CALL(cudaGraphRemoveDependencies, cudaGraph_t graph, const cudaGraphNode_t* from,
             const cudaGraphNode_t* to, size_t count) {
  use_context();
  DRIVER(cuGraphRemoveDependencies, 10000)(graph, from, to, count);
}

}  // namespace softgpu::runtime
