#include "restore/image/gpu_check.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "src/driver/gpus.h"
#include "src/driver/logged_call.h"

namespace hkc::restore {
namespace {

constexpr int kFirstVersionThatMoves = 13000;

uint64_t free_bytes(CUdevice gpu) {
  CUcontext context = nullptr;
  driver::check(HKC_LOGGED_CU(cuDevicePrimaryCtxRetain, &context, gpu), fmt::format("can't use GPU {}", gpu));
  size_t free = 0;
  size_t total = 0;
  CUresult result = HKC_CU(cuCtxSetCurrent)(context);
  if (result == CUDA_SUCCESS) result = HKC_LOGGED_CU(cuMemGetInfo_v2, &free, &total);
  HKC_LOGGED_CU(cuDevicePrimaryCtxRelease_v2, gpu);
  driver::check(result, fmt::format("can't read the free memory of GPU {}", gpu));
  return free;
}

// The image's own driver file first, so that a restart needs no LD_LIBRARY_PATH that the run had.
void load_same_driver(const image::DeviceSummary& saved) {
  if (dlopen(saved.driver_path.c_str(), RTLD_NOW) == nullptr) driver::load().value();
  if (const int version = driver::version(); version != saved.driver_version) {
    fail(error("the image was taken under driver version {}, and this machine has {}",
               driver::format_version(saved.driver_version), driver::format_version(version))
             .advise("restart it on a machine with the same driver"));
  }
}

// Index i holds the GPU here that takes the place of saved.gpus[i]. Each stays on its own GPU if that is
// here, and the rest are paired in order.
std::vector<CUdevice> place(const image::DeviceSummary& saved) {
  const int count = driver::gpu_count();
  if (static_cast<size_t>(count) < saved.gpus.size()) {
    fail(error("the image's process saw {} GPUs, and this one would see {}", saved.gpus.size(), count)
             .advise("restart it with as many"));
  }
  std::vector<CUdevice> places(saved.gpus.size(), -1);
  const auto fill_with = [&](auto suits) {
    for (size_t i = 0; i < places.size(); ++i) {
      for (CUdevice gpu = 0; gpu < count && places[i] < 0; ++gpu) {
        if (std::find(places.begin(), places.end(), gpu) == places.end() && suits(saved.gpus[i], gpu)) {
          places[i] = gpu;
        }
      }
    }
  };
  fill_with([](const image::Gpu& old, CUdevice gpu) { return driver::gpu_uuid(gpu) == old.uuid; });
  fill_with([](const image::Gpu& old, CUdevice gpu) { return driver::gpu_name(gpu) == old.name; });
  fill_with([](const image::Gpu&, CUdevice) { return true; });
  return places;
}

void check_fit(const image::Gpu& old, CUdevice gpu) {
  if (driver::gpu_name(gpu) != old.name || driver::gpu_sm(gpu) != old.sm) {
    fail(error("the image needs a GPU of type {} (sm_{}), and GPU {} is of type {} (sm_{})", old.name, old.sm,
               gpu, driver::gpu_name(gpu), driver::gpu_sm(gpu))
             .advise("restart it on the same type"));
  }
  if (old.used_bytes == 0) return;
  if (const uint64_t free = free_bytes(gpu); free < old.used_bytes) {
    fail(error("the image needs {} of free memory on GPU {}, which has {}", format_bytes(old.used_bytes), gpu,
               format_bytes(free))
             .advise("free some, or pick another GPU with CUDA_VISIBLE_DEVICES, and try again"));
  }
}

std::string find_gpu_map(const image::DeviceSummary& saved) {
  load_same_driver(saved);
  driver::check(HKC_LOGGED_CU(cuInit, 0), "can't initialise the CUDA driver");
  const std::vector<CUdevice> places = place(saved);
  std::string map;
  bool moves = false;
  for (size_t i = 0; i < places.size(); ++i) {
    check_fit(saved.gpus[i], places[i]);
    const std::string uuid = driver::gpu_uuid(places[i]);
    moves = moves || uuid != saved.gpus[i].uuid;
    map += fmt::format("{}{}={}", i == 0 ? "" : ",", saved.gpus[i].uuid, uuid);
  }
  if (moves && saved.driver_version < kFirstVersionThatMoves) {
    fail(error("this driver can't move a process to another GPU")
             .advise("restart it on the same GPU; moving needs images taken under driver 580 or later"));
  }
  return moves ? map : "";
}

// Answers with '+' and the map or '-' and the reason, then lives until the other end is closed.
[[noreturn]] void serve(const image::DeviceSummary& saved, int socket) {
  setsid();  // Out of reach of signals meant for the job.
  const Result<std::string> map = attempt([&] { return find_gpu_map(saved); });
  const int nothing = open("/dev/null", O_RDWR);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) dup2(nothing, fd);
  if (write_all(socket, map ? "+" + *map : "-" + map.error().message())) {
    shutdown(socket, SHUT_WR);
    static_cast<void>(read_all(socket));
  }
  _exit(0);
}

}  // namespace

Result<GpuReservation> reserve_gpus(const image::DeviceSummary& saved) {
  if (!saved.initialised) return GpuReservation{};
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
    if (fork() == 0) serve(saved, theirs.get());
    _exit(0);
  }
  theirs.reset();
  waitpid(parent, nullptr, 0);
  const Result<std::string> answer = read_all(ours.get());
  if (!answer || answer->empty()) return error("the process that checks the GPUs died");
  if (answer->front() == '-') return Error{answer->substr(1)};
  return GpuReservation{answer->substr(1), std::move(ours)};
}

}  // namespace hkc::restore
