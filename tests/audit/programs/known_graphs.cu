// known_graphs SHAPE: work whose dependencies are known. It fails unless each kernel ran as often as it
// should.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#define CHECK(call)                                                              \
  if (const cudaError_t status = (call); status != cudaSuccess) {                \
    std::fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(status)); \
    std::exit(1);                                                                \
  }

__device__ unsigned runs;
__device__ unsigned sink;

__device__ void spin(unsigned trips) {
  unsigned x = threadIdx.x;
  for (unsigned trip = 0; trip < trips; ++trip) x = x * x + trip;
  sink = x;
  if (threadIdx.x == 0) atomicAdd(&runs, 1);
}

extern "C" {
__global__ void a(unsigned trips) { spin(trips); }
__global__ void b(unsigned trips) { spin(trips); }
__global__ void c(unsigned trips) { spin(trips); }
__global__ void d(unsigned trips) { spin(trips); }
__global__ void e(unsigned trips) { spin(trips); }
}

namespace {

constexpr unsigned kTrips = 2000;

void run(void (*kernel)(unsigned), cudaStream_t stream, unsigned length = 1) {
  kernel<<<1, 32, 0, stream>>>(length * kTrips);
  CHECK(cudaGetLastError());
}

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

void order(cudaStream_t first, cudaStream_t second) {
  static cudaEvent_t event = new_event();
  CHECK(cudaEventRecord(event, first));
  CHECK(cudaStreamWaitEvent(second, event));
}

// a, then b, c and d side by side, then e. c is the longest.
void diamond(cudaStream_t main) {
  cudaStream_t left = new_stream(), right = new_stream();
  run(a, main);
  order(main, left);
  order(main, right);
  run(b, main, 2);
  run(c, left, 20);
  run(d, right, 3);
  order(left, main);
  order(right, main);
  run(e, main);
}

template <class Body>
cudaGraph_t capture(cudaStream_t stream, Body body) {
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

size_t count_nodes(cudaGraph_t graph) {
  size_t count = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &count));
  return count;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  const size_t before = count_nodes(graph);
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph));
  if (count_nodes(graph) != before) std::exit(1);
  return executable;
}

// Each returns how many kernels it runs.
unsigned events() {
  diamond(new_stream());
  return 5;
}

unsigned legacy() {
  cudaStream_t one = new_stream(0), apart = new_stream();
  run(a, one);
  run(b, cudaStreamPerThread);
  run(e, apart);
  run(c, cudaStreamLegacy);
  run(d, one);
  return 5;
}

unsigned host() {
  cudaStream_t one = new_stream(), two = new_stream(), three = new_stream();
  unsigned* word = nullptr;
  unsigned copy = 0;
  CHECK(cudaMalloc(&word, sizeof *word));
  run(a, one);
  run(b, two);
  CHECK(cudaStreamSynchronize(one));
  CHECK(cudaMemsetAsync(word, 0, sizeof *word, three));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&copy, word, sizeof copy, cudaMemcpyDeviceToHost));
  CHECK(cudaLaunchHostFunc(two, [](void*) {}, nullptr));
  run(c, two);
  return 3;
}

unsigned graph() {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t executable = instantiate(capture(stream, [&] { diamond(stream); }));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaGraphLaunch(executable, new_stream()));
  CHECK(cudaGraphExecDestroy(executable));
  return 10;
}

// A graph with a child, between two events.
unsigned nested() {
  cudaStream_t stream = new_stream(), before = new_stream(), after = new_stream();
  cudaEvent_t in = new_event(), out = new_event();
  cudaGraph_t child = capture(stream, [&] { run(b, stream), run(c, stream); });
  cudaGraph_t parent = nullptr;
  cudaGraphNode_t wait, middle, record;
  CHECK(cudaGraphCreate(&parent, 0));
  CHECK(cudaGraphAddEventWaitNode(&wait, parent, nullptr, 0, in));
  CHECK(cudaGraphAddChildGraphNode(&middle, parent, &wait, 1, child));
  CHECK(cudaGraphAddEventRecordNode(&record, parent, &middle, 1, out));
  cudaGraphExec_t executable = instantiate(parent);
  run(a, before);
  CHECK(cudaEventRecord(in, before));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamWaitEvent(after, out));
  run(d, after);
  return 4;
}

unsigned updated() {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t executable = instantiate(capture(stream, [&] { run(a, stream), run(b, stream); }));
  CHECK(cudaGraphLaunch(executable, stream));
  cudaGraphExecUpdateResultInfo info{};
  if (cudaGraphExecUpdate(executable, capture(stream, [&] { run(e, stream); }), &info) == cudaSuccess)
    std::exit(1);
  cudaGetLastError();
  CHECK(cudaGraphExecUpdate(executable, capture(stream, [&] { run(c, stream), run(d, stream); }), &info));
  CHECK(cudaGraphLaunch(executable, stream));
  return 4;
}

unsigned allocating() {
  cudaStream_t stream = new_stream(), after = new_stream();
  cudaEvent_t out = new_event();
  cudaGraphExec_t executable = instantiate(capture(stream, [&] {
    void* memory = nullptr;
    CHECK(cudaMallocAsync(&memory, 64, stream));
    run(b, stream);
    CHECK(cudaFreeAsync(memory, stream));
    CHECK(cudaEventRecordWithFlags(out, stream, cudaEventRecordExternal));
  }));
  run(a, stream);
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamWaitEvent(after, out));
  run(c, after);
  return 3;
}

unsigned reset() {
  run(a, nullptr);
  CHECK(cudaDeviceReset());
  run(b, nullptr);
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, unsigned (*)()> shapes{
      {"events", events},   {"legacy", legacy},         {"host", host},  {"graph", graph}, {"nested", nested},
      {"updated", updated}, {"allocating", allocating}, {"reset", reset}};
  const unsigned expected = shapes.at(argc > 1 ? argv[1] : "")();
  unsigned counted = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(&counted, runs, sizeof counted));
  return counted == expected ? 0 : 1;
}
