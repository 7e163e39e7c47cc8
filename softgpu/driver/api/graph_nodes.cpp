// Adding nodes to graphs, and changing them there or in an executable graph.
#include "softgpu/driver/code/kernel.h"
#include "softgpu/driver/entry.h"
#include "softgpu/driver/memory/pool.h"
#include "softgpu/driver/memory/transfer.h"
#include "softgpu/driver/work/event.h"
#include "softgpu/driver/work/graph.h"
#include "softgpu/driver/work/host_function.h"

namespace softgpu::driver {
namespace {

template <class Kind, class Parameters>
CommandPtr make(const Parameters* what) {
  return std::make_shared<Kind>(given(what));
}

CommandPtr kernel(const CUDA_KERNEL_NODE_PARAMS* what) {
  const auto context = context_or_current(given(what).func == nullptr ? what->ctx : nullptr);
  return std::make_shared<KernelCommand>(*what, context, false);
}

// Also gives the address.
template <class Parameters>
CommandPtr allocation(Parameters& what) {
  require(what.bytesize > 0);
  require(what.accessDescCount == 0, CUDA_ERROR_NOT_SUPPORTED);
  const auto command = std::make_shared<AllocateCommand>(default_pool(device_at(what.poolProps.location)),
                                                         what.bytesize, true);
  what.dptr = command->base;
  return command;
}

// The structures in the union begin as their older versions do.
template <class Older, class Newer>
const Older* older(const Newer& what) {
  return reinterpret_cast<const Older*>(&what);
}

CommandPtr any_command(CUgraphNodeParams* what) {
  switch (given(what).type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return kernel(older<CUDA_KERNEL_NODE_PARAMS>(what->kernel));
    case CU_GRAPH_NODE_TYPE_MEMCPY: return make<CopyCommand>(&what->memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET: return make<FillCommand>(older<CUDA_MEMSET_NODE_PARAMS>(what->memset));
    case CU_GRAPH_NODE_TYPE_HOST: return make<HostCommand>(older<CUDA_HOST_NODE_PARAMS>(what->host));
    case CU_GRAPH_NODE_TYPE_GRAPH: return std::make_shared<ChildGraphCommand>(*graph_at(what->graph.graph));
    case CU_GRAPH_NODE_TYPE_EMPTY: return std::make_shared<EmptyCommand>();
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT: return std::make_shared<WaitCommand>(what->eventWait.event);
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: return std::make_shared<RecordCommand>(what->eventRecord.event);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return allocation(what->alloc);
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return std::make_shared<FreeCommand>(what->free.dptr, true);
    default: refuse(CUDA_ERROR_NOT_SUPPORTED, "this type of graph node is not modelled");
  }
}

void add(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count, CommandPtr command) {
  require(node != nullptr && (after != nullptr || count == 0));
  *node = Handle(&graph_at(graph)->add(std::move(command), {after, count}));
}

template <class Kind>
const Kind& command_of(CUgraphNode node) {
  return given(dynamic_cast<const Kind*>(node_at(node)->command.get()));
}

void replace(CommandPtr& command, CommandPtr replacement) {
  require(command->type() == replacement->type());
  command = std::move(replacement);
}

}  // namespace

SOFTGPU_CALL(cuGraphAddKernelNode_v2, 12000, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, const CUDA_KERNEL_NODE_PARAMS* what) {
  add(node, graph, after, count, kernel(what));
}

SOFTGPU_CALL(cuGraphKernelNodeGetParams_v2, 12000, CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* what) {
  given(what) = command_of<KernelCommand>(node).parameters();
}

SOFTGPU_CALL(cuGraphKernelNodeSetParams_v2, 12000, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* what) {
  replace(node_at(node)->command, kernel(what));
}

SOFTGPU_CALL(cuGraphExecKernelNodeSetParams_v2, 12000, CUgraphExec executable, CUgraphNode node,
             const CUDA_KERNEL_NODE_PARAMS* what) {
  replace(executable_at(executable)->step_of(node).command, kernel(what));
}

SOFTGPU_CALL(cuGraphAddMemcpyNode, 10000, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, const CUDA_MEMCPY3D* what, CUcontext) {
  add(node, graph, after, count, make<CopyCommand>(what));
}

SOFTGPU_CALL(cuGraphMemcpyNodeGetParams, 10000, CUgraphNode node, CUDA_MEMCPY3D* what) {
  given(what) = command_of<CopyCommand>(node).parameters;
}

SOFTGPU_CALL(cuGraphMemcpyNodeSetParams, 10000, CUgraphNode node, const CUDA_MEMCPY3D* what) {
  replace(node_at(node)->command, make<CopyCommand>(what));
}

SOFTGPU_CALL(cuGraphExecMemcpyNodeSetParams, 10020, CUgraphExec executable, CUgraphNode node,
             const CUDA_MEMCPY3D* what, CUcontext) {
  replace(executable_at(executable)->step_of(node).command, make<CopyCommand>(what));
}

SOFTGPU_CALL(cuGraphAddMemsetNode, 10000, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, const CUDA_MEMSET_NODE_PARAMS* what, CUcontext) {
  add(node, graph, after, count, make<FillCommand>(what));
}

SOFTGPU_CALL(cuGraphMemsetNodeGetParams, 10000, CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* what) {
  given(what) = command_of<FillCommand>(node).parameters;
}

SOFTGPU_CALL(cuGraphMemsetNodeSetParams, 10000, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* what) {
  replace(node_at(node)->command, make<FillCommand>(what));
}

SOFTGPU_CALL(cuGraphExecMemsetNodeSetParams, 10020, CUgraphExec executable, CUgraphNode node,
             const CUDA_MEMSET_NODE_PARAMS* what, CUcontext) {
  replace(executable_at(executable)->step_of(node).command, make<FillCommand>(what));
}

SOFTGPU_CALL(cuGraphAddHostNode, 10000, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, const CUDA_HOST_NODE_PARAMS* what) {
  add(node, graph, after, count, make<HostCommand>(what));
}

SOFTGPU_CALL(cuGraphHostNodeGetParams, 10000, CUgraphNode node, CUDA_HOST_NODE_PARAMS* what) {
  given(what) = command_of<HostCommand>(node).parameters;
}

SOFTGPU_CALL(cuGraphHostNodeSetParams, 10000, CUgraphNode node, const CUDA_HOST_NODE_PARAMS* what) {
  replace(node_at(node)->command, make<HostCommand>(what));
}

SOFTGPU_CALL(cuGraphExecHostNodeSetParams, 10020, CUgraphExec executable, CUgraphNode node,
             const CUDA_HOST_NODE_PARAMS* what) {
  replace(executable_at(executable)->step_of(node).command, make<HostCommand>(what));
}

SOFTGPU_CALL(cuGraphAddEmptyNode, 10000, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count) {
  add(node, graph, after, count, std::make_shared<EmptyCommand>());
}

SOFTGPU_CALL(cuGraphAddChildGraphNode, 10000, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, CUgraph child) {
  add(node, graph, after, count, std::make_shared<ChildGraphCommand>(*graph_at(child)));
}

SOFTGPU_CALL(cuGraphChildGraphNodeGetGraph, 10000, CUgraphNode node, CUgraph* child) {
  given(child) = handle_of(command_of<ChildGraphCommand>(node).graph);
}

SOFTGPU_CALL(cuGraphAddEventRecordNode, 11010, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, CUevent event) {
  add(node, graph, after, count, std::make_shared<RecordCommand>(event));
}

SOFTGPU_CALL(cuGraphAddEventWaitNode, 11010, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, CUevent event) {
  add(node, graph, after, count, std::make_shared<WaitCommand>(event));
}

SOFTGPU_CALL(cuGraphEventRecordNodeGetEvent, 11010, CUgraphNode node, CUevent* event) {
  given(event) = handle_of(command_of<RecordCommand>(node).event());
}

SOFTGPU_CALL(cuGraphEventWaitNodeGetEvent, 11010, CUgraphNode node, CUevent* event) {
  given(event) = handle_of(command_of<WaitCommand>(node).event());
}

SOFTGPU_CALL(cuGraphAddMemAllocNode, 11040, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* what) {
  add(node, graph, after, count, allocation(given(what)));
}

SOFTGPU_CALL(cuGraphAddMemFreeNode, 11040, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             size_t count, CUdeviceptr address) {
  add(node, graph, after, count, std::make_shared<FreeCommand>(address, true));
}

SOFTGPU_CALL(cuGraphAddNode, 12020, CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
             CUgraphNodeParams* what) {
  add(node, graph, after, count, any_command(what));
}

SOFTGPU_CALL(cuGraphAddNode_v2, 12030, CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
             const CUgraphEdgeData*, size_t count, CUgraphNodeParams* what) {
  body_cuGraphAddNode(node, graph, after, count, what);
}

SOFTGPU_CALL(cuGraphNodeSetParams, 12020, CUgraphNode node, CUgraphNodeParams* what) {
  replace(node_at(node)->command, any_command(what));
}

SOFTGPU_CALL(cuGraphExecNodeSetParams, 12020, CUgraphExec executable, CUgraphNode node,
             CUgraphNodeParams* what) {
  replace(executable_at(executable)->step_of(node).command, any_command(what));
}

}  // namespace softgpu::driver
