#include "src/checkpoint/device/remnants.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <filesystem>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/host/stopped/common/mappings.h"
#include "src/sys/fd_turns.h"
#include "src/sys/syscall.h"

namespace hkc::checkpoint {
namespace {

bool open_in_place_of(int number, const char* path, int flags) {
  const Fd file(
      sys::make_high([&] { return static_cast<int>(sys::call(SYS_open, path, flags | O_CLOEXEC)); }));
  const bool closes_on_exec = (fcntl(number, F_GETFD) & FD_CLOEXEC) != 0;
  return file && sys::call(SYS_dup3, file.get(), number, closes_on_exec ? O_CLOEXEC : 0) == number;
}

}  // namespace

void Remnants::close() {
  const std::string folder = "/proc/thread-self/fd/";
  for (const std::string& name : list_directory(folder).value()) {
    std::error_code gone;
    const std::string link = std::filesystem::read_symlink(folder + name, gone);
    if (!host::is_gpu_device(link)) continue;
    const int number = std::stoi(name);
    const Descriptor descriptor{number, link.substr(0, link.find(' ')), fcntl(number, F_GETFL) & O_ACCMODE};
    if (!open_in_place_of(number, "/dev/null", descriptor.flags))
      fail(error("can't close {}", descriptor.path));
    closed_.push_back(descriptor);
  }
  const std::string maps = read_file("/proc/thread-self/maps").value();
  for (std::string_view text = maps; !text.empty();) {
    const host::Mapping mapping = host::take_mapping(text);
    constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    if (host::is_gpu_device(mapping.name) &&
        sys::call(SYS_mmap, mapping.start, mapping.size, PROT_NONE, kReserved, -1, 0) < 0)
      fail(error("can't unmap {}", mapping.name));
  }
}

void Remnants::reopen() {
  for (const auto& [number, path, flags] : std::exchange(closed_, {})) {
    if (!open_in_place_of(number, path.c_str(), flags)) open_in_place_of(number, "/dev/nvidiactl", flags);
  }
}

}  // namespace hkc::checkpoint
