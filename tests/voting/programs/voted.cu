// Twelve steps, each of which changes a state on the device, derives a result from it, fetches that, and
// prints its sum to both streams and to the file `log`. It asks for a checkpoint after steps 3 and 7.
//
// voted [WORD...]
//   fetch=HOW        sync, pageable, pinned, 2d, 3d, captured, mapped or node
//   at=STEP          Where the next three happen. The file `passes` counts how often any run has come there.
//   wrong=K...       On these passes the result is wrong, each time in another way, and the state is not
//   crash=K, stop=K  On that pass it aborts, or sends itself TERM
//   random           Every result is wrong in another way on every pass
//   input            Each step reads a number, which goes into the state
//   pointers         Each step allocates, and keeps the pointer on the device
//   waits            Each step has a kernel that waits for a later launch
//   slow             Each step sleeps, and it asks for no checkpoint
//   child            It has a child throughout
//   shares           At its end it rewrites the file `shared`, and waits for another process to make that
//   longer status=7         It exits with that status _exit            It ends that way
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

constexpr unsigned kSteps = 12;
constexpr unsigned kSide = 32;
constexpr unsigned kCount = kSide * kSide;
constexpr size_t kRowBytes = kSide * sizeof(unsigned);
constexpr size_t kBytes = kCount * sizeof(unsigned);

#define CHECK(call)                                                     \
  if (const cudaError_t failure = (call); failure != cudaSuccess) {     \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(failure)); \
    std::exit(3);                                                       \
  }

__global__ void advance(unsigned* state, unsigned input) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  state[i] = (state[i] + i + input) * 0x9e3779b1U;
}

__global__ void derive(const unsigned* state, const unsigned* error, unsigned* result) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  result[i] = state[i] + (i == kCount - 1 ? *error : 0);
}

__global__ void set_flag(volatile unsigned* flag, unsigned value) { *flag = value; }

__global__ void await_flag(const volatile unsigned* flag, unsigned value) {
  while (*flag != value) {
  }
}

std::set<std::string> words;

bool has(const std::string& word) { return words.count(word) != 0; }
bool has(const std::string& key, unsigned value) { return has(key + "=" + std::to_string(value)); }

unsigned count_pass() {
  const int file = open("passes", O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (write(file, ".", 1) != 1) std::exit(4);
  const unsigned pass = lseek(file, 0, SEEK_CUR);
  close(file);
  return pass;
}

// What to add to this step's result.
unsigned misbehave(unsigned step) {
  if (has("random")) return count_pass();
  if (!has("at", step)) return 0;
  const unsigned pass = count_pass();
  if (has("crash", pass)) std::abort();
  if (has("stop", pass)) {
    const auto restarts = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "hkc_restarted"));
    const int known = restarts();
    for (kill(getpid(), SIGTERM); restarts() == known;) usleep(1000);
  }
  return has("wrong", pass) ? pass : 0;
}

struct Buffers {
  unsigned* state = nullptr;
  unsigned* result = nullptr;
  unsigned* error = nullptr;
  unsigned* pinned = nullptr;
  std::vector<unsigned> pageable = std::vector<unsigned>(kCount);
  cudaStream_t stream = nullptr;
  cudaGraphExec_t graph = nullptr;

  void launch_derive() const {
    derive<<<4, kCount / 4, 0, stream>>>(state, error, has("fetch=mapped") ? pinned : result);
  }

  void make_graph() {
    cudaGraph_t made = nullptr;
    if (has("fetch=node")) {
      cudaGraphNode_t node = nullptr;
      CHECK(cudaGraphCreate(&made, 0));
      CHECK(
          cudaGraphAddMemcpyNode1D(&node, made, nullptr, 0, pinned, result, kBytes, cudaMemcpyDeviceToHost));
    } else {
      CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
      CHECK(cudaMemcpyAsync(pinned, result, kBytes, cudaMemcpyDeviceToHost, stream));
      CHECK(cudaStreamEndCapture(stream, &made));
    }
    CHECK(cudaGraphInstantiate(&graph, made, 0));
  }

  const unsigned* fetch() {
    unsigned* to = pinned;
    if (graph != nullptr) {
      CHECK(cudaGraphLaunch(graph, stream));
    } else if (has("fetch=pinned") || has("fetch=pageable")) {
      if (has("fetch=pageable")) to = pageable.data();
      CHECK(cudaMemcpyAsync(to, result, kBytes, cudaMemcpyDefault, stream));
    } else if (has("fetch=2d")) {
      CHECK(cudaMemcpy2DAsync(to, kRowBytes, result, kRowBytes, kRowBytes, kSide, cudaMemcpyDeviceToHost,
                              stream));
    } else if (has("fetch=3d")) {
      cudaMemcpy3DParms box{};
      box.srcPtr = make_cudaPitchedPtr(result, kRowBytes, kRowBytes, kSide / 2);
      box.dstPtr = make_cudaPitchedPtr(to, kRowBytes, kRowBytes, kSide / 2);
      box.extent = make_cudaExtent(kRowBytes, kSide / 2, 2);
      box.kind = cudaMemcpyDeviceToHost;
      CHECK(cudaMemcpy3D(&box));
    } else if (!has("fetch=mapped")) {
      to = pageable.data();
      CHECK(cudaMemcpy(to, result, kBytes, cudaMemcpyDeviceToHost));
    }
    CHECK(cudaStreamSynchronize(stream));
    return to;
  }
};

// Large enough for a mapping of its own, whose address the kernel picks.
void keep_new_pointer(void** table, unsigned step) {
  void* fresh = nullptr;
  CHECK(cudaMalloc(&fresh, 3 << 19));
  CHECK(cudaMemcpy(table + step, &fresh, sizeof fresh, cudaMemcpyHostToDevice));
}

// The checkpoint that follows the waiting kernel ends the stretch at the launch that it waits for.
void wait_for_later_launch(unsigned* flag, unsigned step, cudaStream_t waiter, cudaStream_t setter) {
  await_flag<<<1, 1, 0, waiter>>>(flag, step + 1);
  if (count_pass() == 1) kill(getpid(), SIGUSR1);
  usleep(50'000);
  set_flag<<<1, 1, 0, setter>>>(flag, step + 1);
  CHECK(cudaDeviceSynchronize());
}

void share_file() {
  FILE* file = std::fopen("shared", "r+");
  std::fputs("mine", file);
  std::fclose(file);
  if (count_pass() != 1) return;
  for (struct stat status{}; stat("shared", &status) != 0 || status.st_size < 8;) usleep(1000);
}

int main(int argc, char** argv) {
  words = {argv + 1, argv + argc};
  int to_child[2] = {-1, -1};
  if (has("child") && pipe(to_child) == 0 && fork() == 0) {
    close(to_child[1]);
    _exit(read(to_child[0], to_child, 1));
  }
  std::puts("start");
  Buffers on;
  void** table = nullptr;
  CHECK(cudaMalloc(&on.state, kBytes));
  CHECK(cudaMalloc(&on.result, kBytes));
  CHECK(cudaMalloc(&on.error, 2 * sizeof(unsigned)));
  CHECK(cudaMalloc(&table, kSteps * sizeof(void*)));
  CHECK(cudaMallocHost(&on.pinned, kBytes));
  CHECK(cudaMemset(on.state, 1, kBytes));
  CHECK(cudaStreamCreate(&on.stream));
  cudaStream_t other = nullptr;
  CHECK(cudaStreamCreate(&other));
  if (has("fetch=captured") || has("fetch=node")) on.make_graph();
  const auto checkpoint = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "hkc_checkpoint"));

  for (unsigned step = 0; step < kSteps; ++step) {
    unsigned input = 0;
    if (has("input") && std::scanf("%u", &input) != 1) return 5;
    advance<<<4, kCount / 4, 0, on.stream>>>(on.state, input);
    if (has("pointers")) keep_new_pointer(table, step);
    if (has("waits") && step == 5 && checkpoint != nullptr)
      wait_for_later_launch(on.error + 1, step, other, on.stream);
    const unsigned error = misbehave(step);
    CHECK(cudaMemcpy(on.error, &error, sizeof error, cudaMemcpyHostToDevice));
    on.launch_derive();
    const unsigned* result = on.fetch();
    unsigned sum = 0;
    for (unsigned i = 0; i < kCount; ++i) sum += result[i];
    FILE* log = std::fopen("log", "a");
    for (FILE* stream : {stdout, stderr, log}) std::fprintf(stream, "step %u: %08x\n", step, sum);
    std::fclose(log);
    std::fflush(stdout);
    if (has("slow")) usleep(10'000);
    if (!has("slow") && checkpoint != nullptr && (step == 3 || step == 7)) checkpoint();
  }
  if (has("child")) close(to_child[1]), wait(nullptr);
  if (has("shares")) share_file();
  if (has("_exit")) _exit(0);
  return has("status", 7) ? 7 : 0;
}
