// The calls whose form is that of CUDA 13 alone.
#include <bit>

#include "softgpu/runtime/context.h"
#include "softgpu/runtime/graph_nodes.h"
#include "softgpu/runtime/properties.h"
#include "softgpu/runtime/registry.h"

namespace softgpu::runtime {

SOFTGPU_CALL(cudaRuntimeGetVersion, int* version) { given(version) = CUDART_VERSION; }

SOFTGPU_CALL(cudaGetDeviceProperties, cudaDeviceProp* properties, int device) {
  get_properties(given(properties), device);
  properties->mpsEnabled = attribute_of(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
}

SOFTGPU_CALL(cudaGraphAddNode, cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
             const cudaGraphEdgeData*, size_t count, cudaGraphNodeParams* what) {
  add_any_node(node, graph, after, count, given(what));
}

SOFTGPU_CALL(cudaMemAdvise, const void* pointer, size_t size, cudaMemoryAdvise advice,
             cudaMemLocation location) {
  use_context();
  DRIVER(cuMemAdvise, 12020)(pointer, size, advice, std::bit_cast<CUmemLocation>(location));
}

SOFTGPU_STREAM_CALL(cudaMemPrefetchAsync, _ptsz, const void* pointer, size_t size, cudaMemLocation location,
                    unsigned flags, cudaStream_t stream) {
  use_context();
  DRIVER(cuMemPrefetchAsync, 12020)(pointer, size, std::bit_cast<CUmemLocation>(location), flags, stream);
}

SOFTGPU_STREAM_FORWARD(cudaStreamGetCaptureInfo, _ptsz, 7, DRIVER(cuStreamGetCaptureInfo, 12030))
SOFTGPU_STREAM_FORWARD(cudaStreamUpdateCaptureDependencies, _ptsz, 5,
                       DRIVER(cuStreamUpdateCaptureDependencies, 12030))
SOFTGPU_FORWARD(cudaGraphGetEdges, 5, use_context, DRIVER(cuGraphGetEdges, 12030))
SOFTGPU_FORWARD(cudaGraphNodeGetDependencies, 4, use_context, DRIVER(cuGraphNodeGetDependencies, 12030))
SOFTGPU_FORWARD(cudaGraphNodeGetDependentNodes, 4, use_context, DRIVER(cuGraphNodeGetDependentNodes, 12030))
SOFTGPU_FORWARD(cudaGraphAddDependencies, 5, use_context, DRIVER(cuGraphAddDependencies, 12030))
SOFTGPU_FORWARD(cudaGraphRemoveDependencies, 5, use_context, DRIVER(cuGraphRemoveDependencies, 12030))

}  // namespace softgpu::runtime
