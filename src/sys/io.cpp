#include "src/sys/io.h"

#include <cstring>

#include "src/sys/fd_turns.h"

namespace hkc::sys {
namespace {

int open_raw(const char* path, int flags) {
  const auto open = [&] { return static_cast<int>(call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC)); };
  return on_own_thread ? make_high(open) : open();
}

int transfer(long number, int fd, const void* data, uint64_t size, uint64_t offset) {
  for (uint64_t done = 0; done < size;) {
    const long moved = call(number, fd, static_cast<const char*>(data) + done, size - done, offset + done);
    if (moved == -EINTR) continue;
    if (moved <= 0) return moved < 0 ? -moved : ENODATA;
    done += moved;
  }
  return 0;
}

}  // namespace

RawFile::RawFile(const char* path, int flags) : fd_(open_raw(path, flags)) {}

RawFile::~RawFile() {
  if (fd_ >= 0) call(SYS_close, fd_);
}

int read_at(int fd, void* data, uint64_t size, uint64_t offset) {
  return transfer(SYS_pread64, fd, data, size, offset);
}

int write_at(int fd, const void* data, uint64_t size, uint64_t offset) {
  return transfer(SYS_pwrite64, fd, data, size, offset);
}

bool set_direct_io(int fd, bool direct) { return call(SYS_fcntl, fd, F_SETFL, direct ? O_DIRECT : 0) == 0; }

bool is_zero(const char* data, size_t size) {
  // Against itself, so that libc's vectorised comparison does the work.
  constexpr size_t kLead = 64;
  static constexpr char kZeros[kLead] = {};
  if (size <= kLead) return std::memcmp(data, kZeros, size) == 0;
  return std::memcmp(data, kZeros, kLead) == 0 && std::memcmp(data, data + kLead, size - kLead) == 0;
}

}  // namespace hkc::sys
