#include "softgpu/runtime/graph_nodes.h"

#include <bit>

#include "softgpu/runtime/copies.h"
#include "softgpu/runtime/registry.h"

namespace softgpu::runtime {
namespace {

CUDA_KERNEL_NODE_PARAMS describe_kernel(const cudaKernelNodeParams* what) {
  const dim3 grid = given(what).gridDim;
  const dim3 block = what->blockDim;
  return {
      function_for(what->func), grid.x,     grid.y, grid.z, block.x, block.y, block.z, what->sharedMemBytes,
      what->kernelParams,       what->extra};
}

void add_copy(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
              const CUDA_MEMCPY3D& what) {
  DRIVER(cuGraphAddMemcpyNode, 10000)(node, graph, after, count, &what, use_context());
}

void set_copy(cudaGraphNode_t node, const CUDA_MEMCPY3D& what) {
  DRIVER(cuGraphMemcpyNodeSetParams, 10000)(node, &what);
}

void set_copy(cudaGraphExec_t executable, cudaGraphNode_t node, const CUDA_MEMCPY3D& what) {
  DRIVER(cuGraphExecMemcpyNodeSetParams, 10020)(executable, node, &what, use_context());
}

}  // namespace

void add_any_node(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                  cudaGraphNodeParams& what) {
  if (what.type == cudaGraphNodeTypeKernel) {
    return check(
        cudaGraphAddKernelNode(node, graph, after, count, convert<cudaKernelNodeParams*>(&what.kernel)));
  }
  CUcontext context = use_context();
  if (what.type == cudaGraphNodeTypeMemcpy)
    return add_copy(node, graph, after, count, describe_copy(what.memcpy.copyParams));
  auto converted = std::bit_cast<CUgraphNodeParams>(what);
  if (what.type == cudaGraphNodeTypeMemset) converted.memset.ctx = context;
  DRIVER(cuGraphAddNode, 12020)(node, graph, after, count, &converted);
  if (what.type == cudaGraphNodeTypeMemAlloc) what.alloc.dptr = reinterpret_cast<void*>(converted.alloc.dptr);
}

SOFTGPU_CALL(cudaGraphAddKernelNode, cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
             size_t count, const cudaKernelNodeParams* what) {
  const CUDA_KERNEL_NODE_PARAMS kernel = describe_kernel(what);
  DRIVER(cuGraphAddKernelNode, 12000)(node, graph, after, count, &kernel);
}

SOFTGPU_CALL(cudaGraphKernelNodeGetParams, cudaGraphNode_t node, cudaKernelNodeParams* what) {
  use_context();
  CUDA_KERNEL_NODE_PARAMS kernel = {};
  DRIVER(cuGraphKernelNodeGetParams, 12000)(node, &kernel);
  given(what) = {const_cast<void*>(host_function_of(kernel.func)),
                 {kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ},
                 {kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ},
                 kernel.sharedMemBytes,
                 kernel.kernelParams,
                 kernel.extra};
}

SOFTGPU_CALL(cudaGraphKernelNodeSetParams, cudaGraphNode_t node, const cudaKernelNodeParams* what) {
  const CUDA_KERNEL_NODE_PARAMS kernel = describe_kernel(what);
  DRIVER(cuGraphKernelNodeSetParams, 12000)(node, &kernel);
}

SOFTGPU_CALL(cudaGraphExecKernelNodeSetParams, cudaGraphExec_t executable, cudaGraphNode_t node,
             const cudaKernelNodeParams* what) {
  const CUDA_KERNEL_NODE_PARAMS kernel = describe_kernel(what);
  DRIVER(cuGraphExecKernelNodeSetParams, 12000)(executable, node, &kernel);
}

SOFTGPU_CALL(cudaGraphAddMemcpyNode, cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
             size_t count, const cudaMemcpy3DParms* what) {
  add_copy(node, graph, after, count, describe_copy(given(what)));
}

SOFTGPU_CALL(cudaGraphAddMemcpyNode1D, cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
             size_t count, void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  add_copy(node, graph, after, count, describe_copy(to, from, size, kind));
}

SOFTGPU_CALL(cudaGraphAddMemcpyNodeToSymbol, cudaGraphNode_t* node, cudaGraph_t graph,
             const cudaGraphNode_t* after, size_t count, const void* to, const void* from, size_t size,
             size_t offset, cudaMemcpyKind kind) {
  add_copy(node, graph, after, count, describe_copy(in_symbol(to, offset, size), from, size, kind));
}

SOFTGPU_CALL(cudaGraphAddMemcpyNodeFromSymbol, cudaGraphNode_t* node, cudaGraph_t graph,
             const cudaGraphNode_t* after, size_t count, void* to, const void* from, size_t size,
             size_t offset, cudaMemcpyKind kind) {
  add_copy(node, graph, after, count, describe_copy(to, in_symbol(from, offset, size), size, kind));
}

SOFTGPU_CALL(cudaGraphMemcpyNodeSetParams, cudaGraphNode_t node, const cudaMemcpy3DParms* what) {
  set_copy(node, describe_copy(given(what)));
}

SOFTGPU_CALL(cudaGraphMemcpyNodeSetParams1D, cudaGraphNode_t node, void* to, const void* from, size_t size,
             cudaMemcpyKind kind) {
  set_copy(node, describe_copy(to, from, size, kind));
}

SOFTGPU_CALL(cudaGraphExecMemcpyNodeSetParams, cudaGraphExec_t executable, cudaGraphNode_t node,
             const cudaMemcpy3DParms* what) {
  set_copy(executable, node, describe_copy(given(what)));
}

SOFTGPU_CALL(cudaGraphExecMemcpyNodeSetParams1D, cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
             const void* from, size_t size, cudaMemcpyKind kind) {
  set_copy(executable, node, describe_copy(to, from, size, kind));
}

SOFTGPU_CALL(cudaGraphAddMemsetNode, cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
             size_t count, const cudaMemsetParams* what) {
  DRIVER(cuGraphAddMemsetNode, 10000)(node, graph, after, count, what, use_context());
}

SOFTGPU_CALL(cudaGraphExecMemsetNodeSetParams, cudaGraphExec_t executable, cudaGraphNode_t node,
             const cudaMemsetParams* what) {
  DRIVER(cuGraphExecMemsetNodeSetParams, 10020)(executable, node, what, use_context());
}

}  // namespace softgpu::runtime
