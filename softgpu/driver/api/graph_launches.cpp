// Executable graphs.
#include "softgpu/driver/entry.h"
#include "softgpu/driver/work/graph.h"
#include "softgpu/driver/work/submit.h"

namespace softgpu::driver {
namespace {

CUgraphExecUpdateResult compare(const GraphCommand& old, const GraphCommand& next) {
  if (old.steps.size() != next.steps.size()) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  for (size_t index = 0; index < old.steps.size(); ++index) {
    const GraphCommand::Step& before = old.steps[index];
    const GraphCommand::Step& after = next.steps[index];
    if (before.dependencies != after.dependencies) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    if (before.command->type() != after.command->type()) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

}  // namespace

SOFTGPU_CALL(cuGraphInstantiateWithFlags, 11040, CUgraphExec* handle, CUgraph graph,
             unsigned long long flags) {
  require(handle);
  require((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0, CUDA_ERROR_NOT_SUPPORTED);
  auto command = std::make_shared<GraphCommand>(*graph_at(graph));
  const auto executable = publish<Executable>(current_context());
  executable->command = std::move(command);
  executable->flags = flags;
  *handle = handle_of(executable);
}

SOFTGPU_STREAM_CALL(cuGraphInstantiateWithParams, _ptsz, 12000, CUgraphExec* handle, CUgraph graph,
                    CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  given(parameters).hErrNode_out = nullptr;
  parameters->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  body_cuGraphInstantiateWithFlags(handle, graph, parameters->flags);
  parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

SOFTGPU_CALL(cuGraphExecDestroy, 10000, CUgraphExec executable) { withdraw(*executable_at(executable)); }

SOFTGPU_CALL(cuGraphExecGetFlags, 12000, CUgraphExec executable, cuuint64_t* flags) {
  given(flags) = executable_at(executable)->flags;
}

SOFTGPU_CALL(cuGraphExecUpdate_v2, 12000, CUgraphExec handle, CUgraph graph,
             CUgraphExecUpdateResultInfo* info) {
  GraphCommand& current = *executable_at(handle)->command;
  const GraphCommand next(*graph_at(graph));
  given(info) = {compare(current, next)};
  require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  for (size_t index = 0; index < next.steps.size(); ++index)
    current.steps[index].command = next.steps[index].command;
}

SOFTGPU_CALL(cuGraphNodeSetEnabled, 11060, CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  executable_at(executable)->step_of(node).enabled = enabled != 0;
}

SOFTGPU_CALL(cuGraphNodeGetEnabled, 11060, CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  given(enabled) = executable_at(executable)->step_of(node).enabled;
}

SOFTGPU_STREAM_CALL(cuGraphUpload, _ptsz, 11010, CUgraphExec executable, CUstream stream) {
  executable_at(executable);
  enqueue(*uncaptured_stream(stream), action(nullptr));
}

// A launch follows the previous launch of the same executable, in whichever stream that was.
SOFTGPU_STREAM_CALL(cuGraphLaunch, _ptsz, 10000, CUgraphExec handle, CUstream stream_handle) {
  const auto executable = executable_at(handle);
  const auto stream = uncaptured_stream(stream_handle);
  wait_for_room(*stream);
  stream->context->check();
  enqueue(*stream, action(nullptr), executable->last_launch);
  executable->command->enqueue(*stream);
  executable->last_launch = {stream->tail()};
}

}  // namespace softgpu::driver
