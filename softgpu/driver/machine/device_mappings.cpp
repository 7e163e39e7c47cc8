#include "softgpu/driver/machine/device_mappings.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/machine/storage.h"
#include "src/base/format.h"

namespace softgpu::driver {
namespace {

using Calls = CheckpointStyle::Calls;
using Placement = CheckpointStyle::Placement;

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr uint64_t kLargestWindow = 2 << 20;
constexpr int kRegisterJunk = 0x6e;

struct Window {
  uint64_t size = 0;
  void* start = nullptr;
};

struct Windows {
  std::vector<Window> of_gpu;
  Window remnant{kPageBytes};

  Windows() : of_gpu{{64 << 10}, {kLargestWindow}, {kLargestWindow}} {
    of_gpu.insert(of_gpu.end(), 20, {kPageBytes});
  }
};

const CheckpointStyle& style() { return controls().checkpoint; }

// -1 on a failure.
long past_libc(long number, void* address, uint64_t size, int protection = 0, int flags = 0, int fd = -1) {
  if (style().calls == Calls::kSyscall) return syscall(number, address, size, protection, flags, fd, 0L);
  register long r10 asm("r10") = flags;
  register long r8 asm("r8") = fd;
  register long r9 asm("r9") = 0;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(address), "S"(size), "d"(long{protection}), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return std::max(number, -1L);
}

void* map_window(void* address, uint64_t size, int protection, int flags, int fd) {
  if (style().calls == Calls::kLibc) return mmap(address, size, protection, flags, fd, 0);
  return reinterpret_cast<void*>(past_libc(SYS_mmap, address, size, protection, flags, fd));
}

void unmap_all(const std::vector<Window>& windows) {
  for (const Window& window : windows) {
    const long result = style().calls == Calls::kLibc ? munmap(window.start, window.size)
                                                      : past_libc(SYS_munmap, window.start, window.size);
    require(result == 0, CUDA_ERROR_OPERATING_SYSTEM);
  }
  if (style().slowly) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

void require_address(const void* mapped, const Window& window) {
  if (mapped == window.start) return;
  refuse(CUDA_ERROR_OPERATING_SYSTEM, fmt::format("the driver's address {} is taken", window.start));
}

void map_again(const Window& window, int fd, Placement placement) {
  const int flags = placement == Placement::kFixed       ? MAP_FIXED
                    : placement == Placement::kNoReplace ? MAP_FIXED_NOREPLACE
                                                         : 0;
  const bool moves = placement == Placement::kMove;
  void* mapped = map_window(moves ? nullptr : window.start, window.size, kReadWrite, MAP_SHARED | flags, fd);
  if (moves) mapped = mremap(mapped, window.size, window.size, MREMAP_MAYMOVE | MREMAP_FIXED, window.start);
  require_address(mapped, window);
}

void open_window(Window& window, int fd, Placement placement) {
  if (window.start != nullptr) {
    map_again(window, fd, placement);
  } else {
    window.start = map_window(nullptr, window.size, kReadWrite, MAP_SHARED, fd);
    require(window.start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  }
  madvise(window.start, window.size, MADV_DONTFORK);
  std::memset(window.start, kRegisterJunk, kPageBytes);
}

}  // namespace

void map_devices(const DeviceFiles& files) {
  auto& windows = immortal<Windows>();
  // Only the first page of a window is ever touched.
  require(ftruncate(files.gpu.get(), kPageBytes) == 0 && ftruncate(files.control.get(), kPageBytes) == 0,
          CUDA_ERROR_OPERATING_SYSTEM);
  if (windows.remnant.start != nullptr) {
    if (unsigned char resident = 0; mincore(windows.remnant.start, kPageBytes, &resident) != 0)
      refuse(CUDA_ERROR_OPERATING_SYSTEM, "the mapping that the driver left is no longer where it was");
    const bool needs_room =
        style().placement == Placement::kNoReplace || style().placement == Placement::kHint;
    if (style().placeholders && needs_room) unmap_all(windows.of_gpu);
  }
  for (Window& window : windows.of_gpu) open_window(window, files.gpu.get(), style().placement);
  open_window(windows.remnant, files.control.get(), Placement::kFixed);
}

void unmap_devices() {
  const std::vector<Window>& windows = immortal<Windows>().of_gpu;
  // A program that has freed what the driver mapped over has unmapped the driver's window.
  for (const Window& window : windows) {
    if (unsigned char resident = 0; mincore(window.start, kPageBytes, &resident) != 0)
      refuse(CUDA_ERROR_OPERATING_SYSTEM, fmt::format("the driver's mapping at {} is gone", window.start));
  }
  unmap_all(windows);
  if (!style().placeholders) return;
  for (const Window& window : windows) {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    require_address(map_window(window.start, window.size, PROT_NONE, kFlags, -1), window);
  }
}

}  // namespace softgpu::driver
