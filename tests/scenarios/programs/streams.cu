// What real programs queue behind a long kernel, in every kind of stream.
#include <csignal>
#include <random>
#include <utility>

#include "tests/scenarios/programs/buffers.cuh"

using sample::check;
using namespace scenario;

namespace {

// Three buffers, pinned words, and a long launch that churns `b` into `a`.
struct Bench {
  explicit Bench(Run& run) : run(run), job(run.job(run.ctas, kLanes)) {}

  void start(cudaStream_t stream) {
    churn<<<run.ctas, kLanes, 0, stream>>>(job, a.get(), b.get());
    run.launched();
  }

  void record() {
    check(cudaDeviceSynchronize(), "kernel");
    for (const Buffer* buffer : {&a, &b, &c}) run.record(buffer->download());
    run.record(pinned.values());
  }

  Run& run;
  Job job;
  Buffer a{1};
  Buffer b{2};
  Buffer c{3};
  Pinned pinned{4};
};

void queue_everything(Bench& bench, cudaStream_t stream, cudaGraphExec_t graph) {
  cudaEvent_t event = new_event();
  const size_t row = kBytes / 4;
  bench.start(stream);
  check(cudaMemcpyAsync(bench.c.get(), bench.a.get(), kBytes / 2, cudaMemcpyDeviceToDevice, stream), "copy");
  check(cudaMemsetAsync(bench.b.get(), 0x5a, kBytes / 2, stream), "memset");
  fold<<<1, kWords, 0, stream>>>(bench.a.get(), bench.b.get(), 7);
  check(cudaMemcpyAsync(bench.pinned.get(), bench.a.get(), kBytes, cudaMemcpyDeviceToHost, stream), "copy");
  check(cudaLaunchHostFunc(stream, fold_on_host, bench.pinned.get()), "host function");
  check(cudaMemcpy2DAsync(bench.b.get(), row, bench.pinned.get(), row, row / 2, 4, cudaMemcpyHostToDevice,
                          stream),
        "copy");
  check(cudaGraphLaunch(graph, stream), "graph");
  check(cudaEventRecord(event, stream), "record");
  check(cudaEventSynchronize(event), "wait");
  bench.run.record(bench.pinned.values());
}

void behind(Run& run, cudaStream_t stream) {
  Bench bench(run);
  queue_everything(bench, stream, fold_graph(bench.c.get(), bench.b.get()));
  bench.record();
}

void across_streams(Run& run) {
  Bench bench(run);
  cudaStream_t first = new_stream();
  cudaStream_t second = new_stream(cudaStreamDefault);
  cudaEvent_t event = new_event();
  bench.start(first);
  check(cudaEventRecord(event, first), "record");
  check(cudaStreamWaitEvent(second, event), "wait");
  fold<<<1, kWords, 0, second>>>(bench.b.get(), bench.a.get(), 1);
  fold<<<1, kWords>>>(bench.c.get(), bench.b.get(), 2);  // Behind `second`, by the legacy stream's rule.
  check(cudaEventRecord(event), "record again");
  check(cudaStreamWaitEvent(first, event), "wait again");
  fold<<<1, kWords, 0, first>>>(bench.a.get(), bench.c.get(), 3);
  bench.record();
}

// The source is reused at once, and the destination read at once.
void pageable(Run& run) {
  Bench bench(run);
  cudaStream_t stream = new_stream();
  std::vector<uint32_t> words = pattern(9);
  bench.start(stream);
  check(cudaMemcpyAsync(bench.b.get(), words.data(), kBytes, cudaMemcpyHostToDevice, stream), "copy");
  words.assign(kWords, 0);
  check(cudaMemcpyAsync(words.data(), bench.a.get(), kBytes, cudaMemcpyDeviceToHost, stream), "copy");
  run.record(words);
  bench.record();
}

// No query may take a frozen kernel for a finished one. The kernel writes straight into host memory.
void queries(Run& run, bool by_event) {
  Bench bench(run);
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  churn<<<run.ctas, kLanes, 0, stream>>>(bench.job, bench.pinned.get(), bench.b.get());
  run.launched();
  if (by_event) check(cudaEventRecord(event, stream), "record");
  while ((by_event ? cudaEventQuery(event) : cudaStreamQuery(stream)) == cudaErrorNotReady) usleep(200);
  run.record(bench.pinned.values());
  bench.record();
}

void destroyed_early(Run& run) {
  Bench bench(run);
  cudaStream_t first = new_stream();
  cudaStream_t second = new_stream();
  cudaEvent_t event = new_event();
  cudaGraphExec_t graph = fold_graph(bench.c.get(), bench.a.get());
  bench.start(first);
  check(cudaEventRecord(event, first), "record");
  check(cudaStreamWaitEvent(second, event), "wait");
  check(cudaGraphLaunch(graph, second), "graph");
  check(cudaGraphExecDestroy(graph), "destroy graph");
  check(cudaEventDestroy(event), "destroy event");
  check(cudaStreamDestroy(first), "destroy stream");
  check(cudaStreamDestroy(second), "destroy stream");
  bench.record();
}

void capture_behind(Run& run) {
  Bench bench(run);
  cudaStream_t stream = new_stream();
  bench.start(stream);
  check(cudaGraphLaunch(fold_graph(bench.c.get(), bench.a.get()), stream), "graph");
  bench.record();
}

// The thread's own stream has held work when it is drawn into the capture.
void joins_capture(Run& run) {
  Bench bench(run);
  cudaStream_t origin = new_stream();
  cudaEvent_t event = new_event();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  bench.start(cudaStreamPerThread);
  check(cudaMemsetAsync(bench.b.get(), 1, kBytes, cudaStreamPerThread), "memset");
  check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal), "begin capture");
  check(cudaEventRecord(event, origin), "fork");
  check(cudaStreamWaitEvent(cudaStreamPerThread, event), "fork");
  fold<<<1, kWords, 0, cudaStreamPerThread>>>(bench.a.get(), bench.b.get(), 1);
  check(cudaEventRecord(event, cudaStreamPerThread), "join");
  check(cudaStreamWaitEvent(origin, event), "join");
  check(cudaStreamEndCapture(origin, &graph), "end capture");
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiate");
  check(cudaGraphLaunch(executable, cudaStreamPerThread), "graph");
  bench.record();
}

// Such a copy is done when the call returns.
void host_to_host(Run& run) {
  Bench bench(run);
  const Pinned source(8);
  cudaStream_t stream = new_stream();
  bench.start(stream);
  check(cudaMemcpyAsync(bench.pinned.get(), source.get(), kBytes, cudaMemcpyHostToHost, stream), "copy");
  run.expect(bench.pinned.values() == source.values(), "the copy was not done");
  bench.record();
}

__global__ void wait_for_flag(const volatile uint32_t* flag) {
  while (*flag != 0) __nanosleep(1000);
}

uint32_t* flag_to_clear = nullptr;

// An endless kernel beside one that waits until the program gets SIGUSR2.
void beside_a_waiter(Run& run) {
  Bench bench(run);
  flag_to_clear = bench.pinned.get();
  std::signal(SIGUSR2, [](int) { *flag_to_clear = 0; });
  churn<<<2, kLanes>>>({bench.job.tallies, 1}, bench.a.get(), bench.b.get());
  // Loading a kernel may wait for those that run, so both are loaded first.
  *flag_to_clear = 0;
  wait_for_flag<<<1, 1>>>(flag_to_clear);
  check(cudaDeviceSynchronize(), "warm up");
  *flag_to_clear = 1;
  cudaStream_t endless = new_stream();
  cudaStream_t waiting = new_stream();
  churn<<<2, kLanes, 0, endless>>>({bench.job.tallies, ~0U}, bench.a.get(), bench.b.get());
  wait_for_flag<<<1, 1, 0, waiting>>>(flag_to_clear);
  run.launched();
  check(cudaStreamSynchronize(waiting), "wait");
  std::fputs("released\n", stderr);
  bench.record();
}

void pool(Run& run) {
  Bench bench(run);
  cudaStream_t stream = new_stream();
  uint32_t* scratch = nullptr;
  check(cudaMallocAsync(&scratch, kBytes, stream), "allocate");
  check(cudaMemsetAsync(scratch, 3, kBytes, stream), "memset");
  churn<<<run.ctas, kLanes, 0, stream>>>(bench.job, bench.a.get(), scratch);
  run.launched();
  check(cudaFreeAsync(scratch, stream), "free");
  check(cudaMallocAsync(&scratch, kBytes, stream), "allocate again");
  check(cudaMemsetAsync(scratch, 4, kBytes, stream), "memset");
  fold<<<1, kWords, 0, stream>>>(bench.a.get(), scratch, 1);
  check(cudaFreeAsync(scratch, stream), "free");
  bench.record();
}

void registered(Run& run) {
  Bench bench(run);
  auto* words = static_cast<uint32_t*>(aligned_alloc(4096, 4096));
  std::memcpy(words, pattern(5).data(), kBytes);
  uint32_t* mapped = nullptr;
  check(cudaHostRegister(words, 4096, cudaHostRegisterMapped), "register");
  check(cudaHostGetDevicePointer(&mapped, words, 0), "map");
  churn<<<run.ctas, kLanes>>>(bench.job, bench.a.get(), mapped);
  run.launched();
  check(cudaMemcpyAsync(words, bench.a.get(), kBytes, cudaMemcpyDeviceToHost), "copy");
  bench.record();
  check(cudaHostUnregister(words), "unregister");
  run.record({words, words + kWords});
  free(words);
}

// Each thread has its own stream, and its own GPU if there are several.
void threads(Run& run, bool per_thread) {
  constexpr int kThreads = 3;
  int gpus = 1;
  check(cudaGetDeviceCount(&gpus), "count");
  std::list<Bench> benches;
  std::vector<cudaGraphExec_t> graphs;
  for (int i = 0; i < kThreads; ++i) {
    check(cudaSetDevice(i % gpus), "set device");
    Bench& bench = benches.emplace_back(run);
    graphs.push_back(fold_graph(bench.c.get(), bench.b.get()));
  }
  std::vector<std::thread> workers;
  for (Bench& bench : benches) {
    workers.emplace_back([&, i = static_cast<int>(workers.size())] {
      check(cudaSetDevice(i % gpus), "set device");
      cudaStream_t stream = per_thread ? cudaStreamPerThread : new_stream();
      bench.start(stream);
      check(cudaMemcpyAsync(bench.b.get(), bench.a.get(), kBytes, cudaMemcpyDeviceToDevice, stream), "copy");
      check(cudaGraphLaunch(graphs[i], stream), "graph");
      check(cudaStreamSynchronize(stream), "wait");
      fold<<<1, kWords, 0, stream>>>(bench.a.get(), bench.c.get(), i);
      check(cudaStreamSynchronize(stream), "wait");
    });
  }
  for (std::thread& worker : workers) worker.join();
  for (Bench& bench : benches) bench.record();
}

void reset(Run& run) {
  uint32_t* words = nullptr;
  Tally* tallies = nullptr;
  check(cudaMalloc(&words, 2 * kBytes), "allocate");
  check(cudaMalloc(&tallies, run.ctas * kLanes * sizeof(Tally)), "allocate");
  churn<<<run.ctas, kLanes>>>({tallies, run.trips}, words, words + kWords);
  run.launched();
  check(cudaDeviceReset(), "reset");
  behind(run, new_stream());
}

__constant__ uint32_t salts[kWords];

__global__ void churn_with_salts(Job job, uint32_t* to) {
  Walker walker(job);
  for (unsigned trip = 0; trip < trips_of_cta(blockIdx.x, job.trips); ++trip) {
    atomicAdd(to + threadIdx.x, walker.step(trip, salts[trip % kWords]));
  }
  walker.end();
}

// The constant is written by a copy, by a kernel, and from another stream.
void constants(Run& run) {
  Bench bench(run);
  const Job jobs[] = {bench.job, run.job(run.ctas, kLanes), run.job(run.ctas, kLanes),
                      run.job(run.ctas, kLanes)};
  cudaStream_t first = new_stream();
  cudaStream_t second = new_stream();
  uint32_t* address = nullptr;
  check(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), salts), "address");
  check(cudaMemcpyToSymbolAsync(salts, bench.pinned.get(), kBytes, 0, cudaMemcpyHostToDevice, first), "copy");
  churn_with_salts<<<run.ctas, kLanes, 0, first>>>(jobs[0], bench.a.get());
  run.launched();
  churn_with_salts<<<run.ctas, kLanes, 0, first>>>(jobs[1], bench.b.get());
  fold<<<1, kWords, 0, first>>>(address, bench.b.get(), 1);
  churn_with_salts<<<run.ctas, kLanes, 0, first>>>(jobs[2], bench.a.get());
  check(cudaStreamSynchronize(first), "wait");
  check(cudaMemcpyAsync(address, bench.a.get(), kBytes, cudaMemcpyDeviceToDevice, second), "copy");
  check(cudaStreamSynchronize(second), "wait");
  churn_with_salts<<<run.ctas, kLanes, 0, first>>>(jobs[3], bench.c.get());
  bench.record();
}

// A program made from TEST_PROGRAM, in which events, waits or the legacy stream order every two uses of a
// buffer.
class RandomProgram {
 public:
  explicit RandomProgram(Run& run) : run_(run) {
    const char* seed = getenv("TEST_PROGRAM");
    random_.seed(seed != nullptr ? std::strtoul(seed, nullptr, 10) : 0);
    for (uint32_t i = 0; i < kBuffers; ++i) buffers_.push_back(&storage_.emplace_back(i));
    for (unsigned i = 0; i < kLongLaunches; ++i) jobs_.push_back(run.job(run.ctas, kLanes));
    graph_ = fold_graph(buffers_[0]->get(), buffers_[1]->get());
  }

  void run() {
    for (unsigned step = 0; step < kSteps; ++step) {
      if (step % (kSteps / kLongLaunches) == 0) launch_long();
      act();
    }
    check(cudaDeviceSynchronize(), "kernel");
    for (const Buffer* buffer : buffers_) run_.record(buffer->download());
    run_.record(pinned_.values());
  }

 private:
  static constexpr unsigned kBuffers = 6;
  static constexpr unsigned kPinned = kBuffers;  // Its index among the resources.
  static constexpr unsigned kStreams = 6;
  static constexpr unsigned kFirstNonBlocking = 4;
  static constexpr unsigned kLongLaunches = 4;
  static constexpr unsigned kSteps = 40;

  unsigned below(size_t limit) { return random_() % limit; }

  void order(unsigned earlier, unsigned later) {
    const bool implicit = (earlier == 0 || later == 0) && std::max(earlier, later) < kFirstNonBlocking;
    if (earlier == later || implicit) return;
    cudaEvent_t event = events_[below(2)];
    const unsigned how = below(8);
    if (how == 0) return check(cudaStreamSynchronize(streams_[earlier]), "wait");
    check(cudaEventRecord(event, streams_[earlier]), "record");
    check(how == 1 ? cudaEventSynchronize(event) : cudaStreamWaitEvent(streams_[later], event), "wait");
  }

  cudaStream_t claim(std::initializer_list<unsigned> resources, unsigned stream) {
    for (const unsigned resource : resources) order(std::exchange(last_user_[resource], stream), stream);
    return streams_[stream];
  }

  std::pair<unsigned, unsigned> two_buffers() {
    const unsigned first = below(kBuffers);
    return {first, (first + 1 + below(kBuffers - 1)) % kBuffers};
  }

  void launch_long() {
    const auto [to, from] = two_buffers();
    cudaStream_t stream = claim({to, from}, below(kStreams));
    churn<<<run_.ctas, kLanes, 0, stream>>>(jobs_.back(), buffers_[to]->get(), buffers_[from]->get());
    if (jobs_.size() == kLongLaunches) run_.launched();
    jobs_.pop_back();
  }

  void act() {
    const auto [to, from] = two_buffers();
    uint32_t* target = buffers_[to]->get();
    const uint32_t* source = buffers_[from]->get();
    const unsigned stream = below(kStreams);
    const uint32_t salt = random_();
    const size_t part = 4 * (1 + below(kWords / 4));
    std::vector<uint32_t> words(kWords);
    switch (below(14)) {
      case 0:
        return check(cudaMemcpyAsync(target, source, part, cudaMemcpyDefault, claim({to, from}, stream)),
                     "copy");
      case 1: return check(cudaMemsetAsync(target, salt, part, claim({to}, stream)), "memset");
      case 2:
        return check(
            cudaMemcpyAsync(pinned_.get(), source, kBytes, cudaMemcpyDefault, claim({kPinned, from}, stream)),
            "copy");
      case 3:
        return check(
            cudaMemcpyAsync(target, pinned_.get(), part, cudaMemcpyDefault, claim({kPinned, to}, stream)),
            "copy");
      case 4:
        return check(cudaLaunchHostFunc(claim({kPinned}, stream), fold_on_host, pinned_.get()),
                     "host function");
      case 5: return check(cudaGraphLaunch(graph_, claim({0, 1}, stream)), "graph");
      case 6:
        claim({from}, 0);
        check(cudaMemcpy(words.data(), source, kBytes, cudaMemcpyDeviceToHost), "copy");
        return run_.record(words);
      case 7: claim({to}, 0); return check(cudaMemset(target, salt, part), "memset");
      case 8: cudaStreamQuery(streams_[stream]); return;
      default: fold<<<1, kWords, 0, claim({to, from}, stream)>>>(target, source, salt);
    }
  }

  Run& run_;
  std::mt19937 random_;
  std::list<Buffer> storage_;
  std::vector<Buffer*> buffers_;
  Pinned pinned_{99};
  std::vector<Job> jobs_;
  cudaGraphExec_t graph_ = nullptr;
  cudaStream_t streams_[kStreams] = {
      cudaStreamLegacy, cudaStreamPerThread, new_stream(cudaStreamDefault), new_stream(cudaStreamDefault),
      new_stream(),     new_stream()};
  cudaEvent_t events_[2] = {new_event(), new_event()};
  unsigned last_user_[kBuffers + 1] = {};
};

void managed(Run& run) {
  Bench bench(run);
  uint32_t* words = nullptr;
  check(cudaMallocManaged(&words, kBytes), "allocate");
  std::memcpy(words, pattern(6).data(), kBytes);
  check(cudaMemPrefetchAsync(words, kBytes, {cudaMemLocationTypeDevice, 0}, 0), "prefetch");
  churn<<<run.ctas, kLanes>>>(bench.job, words, bench.b.get());
  run.launched();
  bench.record();
  run.record({words, words + kWords});
  run.await_end_of_input();
  check(cudaFree(words), "free");
}

void ipc(Run& run) {
  Bench bench(run);
  cudaIpcMemHandle_t handle;
  check(cudaIpcGetMemHandle(&handle, bench.c.get()), "export");
  bench.start(nullptr);
  bench.record();
  run.await_end_of_input();
}

}  // namespace

int main(int argc, char** argv) {
  return scenario::main(argc, argv,
                        {{"legacy", [](Run& run) { behind(run, cudaStreamLegacy); }},
                         {"per_thread", [](Run& run) { behind(run, cudaStreamPerThread); }},
                         {"blocking", [](Run& run) { behind(run, new_stream(cudaStreamDefault)); }},
                         {"non_blocking", [](Run& run) { behind(run, new_stream()); }},
                         {"across_streams", across_streams},
                         {"pageable", pageable},
                         {"stream_query", [](Run& run) { queries(run, false); }},
                         {"event_query", [](Run& run) { queries(run, true); }},
                         {"destroyed_early", destroyed_early},
                         {"capture_behind", capture_behind},
                         {"joins_capture", joins_capture},
                         {"host_to_host", host_to_host},
                         {"beside_a_waiter", beside_a_waiter},
                         {"pool", pool},
                         {"registered", registered},
                         {"threads", [](Run& run) { threads(run, false); }},
                         {"threads_per_thread", [](Run& run) { threads(run, true); }},
                         {"reset", reset},
                         {"constants", constants},
                         {"random", [](Run& run) { RandomProgram(run).run(); }},
                         {"managed", managed},
                         {"ipc", ipc}});
}
