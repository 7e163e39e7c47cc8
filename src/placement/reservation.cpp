#include "src/placement/reservation.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "src/base/codec.h"
#include "src/driver/gpus.h"
#include "src/driver/logged_call.h"

namespace hkc::placement {
namespace {

constexpr int kFirstVersionThatMoves = 13000;

// From the helper.
struct Finding {
  std::string gpu_map;
  bool is_shared = false;
  Error failure;

  void fields(auto& io) { io(gpu_map, is_shared, failure.what, failure.advice, failure.os_error); }
};

Result<Memory> look_at(const Candidate& candidate) {
  const CUdevice gpu = candidate.number;
  CUcontext context = nullptr;
  if (const CUresult made = HKC_LOGGED_CU(cuDevicePrimaryCtxRetain, &context, gpu)) {
    const bool is_taken = made == CUDA_ERROR_OUT_OF_MEMORY || made == CUDA_ERROR_DEVICE_UNAVAILABLE;
    return Error{fmt::format("can't use GPU {}: {}", gpu, driver::result_name(made)), "",
                 is_taken ? ENOMEM : 0};
  }
  Memory memory;
  CUresult result = HKC_CU(cuCtxSetCurrent)(context);
  if (result == CUDA_SUCCESS) result = HKC_LOGGED_CU(cuMemGetInfo_v2, &memory.free, &memory.total);
  HKC_LOGGED_CU(cuDevicePrimaryCtxRelease_v2, gpu);
  if (result == CUDA_SUCCESS) return memory;
  return error("can't read the free memory of GPU {}: {}", gpu, driver::result_name(result));
}

// The job's own driver file first, so that this needs no LD_LIBRARY_PATH that the run had.
void load_same_driver(const image::DeviceSummary& saved) {
  if (saved.driver_path.empty() || dlopen(saved.driver_path.c_str(), RTLD_NOW) == nullptr)
    driver::load().value();
  if (const int version = driver::version(); version != saved.driver_version) {
    fail(error("the job was saved under driver version {}, and this machine has {}",
               driver::format_version(saved.driver_version), driver::format_version(version))
             .advise("go on with it on a machine with the same driver"));
  }
}

std::vector<Candidate> list_candidates(const image::DeviceSummary& saved, Among among) {
  std::vector<Candidate> all;
  const int count = driver::gpu_count();
  all.reserve(count);
  for (CUdevice gpu = 0; gpu < count; ++gpu)
    all.push_back({gpu, driver::gpu_uuid(gpu), driver::gpu_name(gpu), driver::gpu_sm(gpu)});
  if (among == Among::visible) return all;
  std::erase_if(all, [&](const Candidate& gpu) {
    return std::ranges::count(saved.gpus, gpu.uuid, &image::Gpu::uuid) == 0;
  });
  if (all.size() < saved.gpus.size()) {
    fail(error("the job's GPUs are not all here")
             .advise("give --any-gpu, to choose among those that CUDA_VISIBLE_DEVICES allows"));
  }
  return all;
}

Finding find_gpus(const image::DeviceSummary& saved, Among among, Rules rules) {
  if (among == Among::jobs_own) unsetenv("CUDA_VISIBLE_DEVICES");
  load_same_driver(saved);
  driver::check(HKC_LOGGED_CU(cuInit, 0), "can't initialise the CUDA driver");
  const bool can_move = saved.driver_version >= kFirstVersionThatMoves;
  if (!can_move) rules.moving = Moving::if_missing;
  std::set<std::string> busy;
  const auto look = [&](const Candidate& gpu) {
    Result<Memory> memory = look_at(gpu);
    if (memory && !memory->is_idle()) busy.insert(gpu.uuid);
    return memory;
  };
  const std::vector<Candidate> places =
      choose(saved.gpus, list_candidates(saved, among), rules, look).value();
  std::string map;
  bool moves = false;
  bool is_shared = false;
  for (size_t i = 0; i < places.size(); ++i) {
    moves = moves || places[i].uuid != saved.gpus[i].uuid;
    is_shared = is_shared || (saved.gpus[i].used_bytes != 0 && busy.contains(places[i].uuid));
    map += fmt::format("{}{}={}", i == 0 ? "" : ",", saved.gpus[i].uuid, places[i].uuid);
  }
  if (moves && !can_move) {
    fail(error("this driver can't move a process to another GPU")
             .advise("give it the same GPU; moving needs a job that ran under driver 580 or later"));
  }
  return {moves ? map : "", is_shared};
}

// Answers, and then lives until the other end is closed.
[[noreturn]] void serve(const std::function<Finding()>& find, int socket) {
  setsid();  // Out of reach of signals meant for the job.
  const Result<Finding> found = attempt(find);
  const int nothing = open("/dev/null", O_RDWR);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(nothing, fd);
  if (write_all(socket, encode(found ? *found : Finding{.failure = found.error()}))) {
    shutdown(socket, SHUT_WR);
    static_cast<void>(read_all(socket));
  }
  _exit(0);
}

}  // namespace

Result<Reservation> reserve_gpus(const image::DeviceSummary& saved, Among among, Rules rules) {
  if (!saved.initialised) return Reservation{};
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return os_error("can't create a socket pair");
  }
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  const pid_t parent = fork();
  if (parent < 0) return os_error("can't start the process that checks the GPUs");
  if (parent == 0) {
    // Forked twice, so that the helper is nobody's child: the app must not find one that it never started.
    ours.reset();
    if (fork() == 0) serve([&] { return find_gpus(saved, among, rules); }, theirs.get());
    _exit(0);
  }
  theirs.reset();
  waitpid(parent, nullptr, 0);
  const Result<std::string> answer = read_all(ours.get());
  if (!answer || answer->empty()) return error("the process that checks the GPUs died");
  const auto finding = decode<Finding>(*answer, "the answer of the process that checks the GPUs");
  if (!finding.failure.what.empty()) return finding.failure;
  return Reservation{finding.gpu_map, std::move(ours), finding.is_shared};
}

}  // namespace hkc::placement
