// Reading and writing files and folders. Nothing here sets errno.
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>
#include <cstdint>
#include <string_view>

#include "src/sys/syscall.h"

namespace hkc::sys {

// A close-on-exec descriptor, opened for reading unless `flags` say otherwise. On a thread of hkc's it has a
// high number, out of the app's way.
class RawFile {
 public:
  explicit RawFile(const char* path, int flags = 0);
  RawFile(const RawFile&) = delete;
  RawFile& operator=(const RawFile&) = delete;
  ~RawFile();

  explicit operator bool() const { return fd_ >= 0; }
  // Minus an error number if the file could not be opened.
  int get() const { return fd_; }

 private:
  int fd_;
};

// These return 0 or an errno. read_at() gives ENODATA if the file ends first.
int read_at(int fd, void* data, uint64_t size, uint64_t offset);
int write_at(int fd, const void* data, uint64_t size, uint64_t offset);

// Turns O_DIRECT on or off. False if the file system does not have it.
bool set_direct_io(int fd, bool direct);

bool is_zero(const char* data, size_t size);

// Calls `visit` with each name in a folder but "." and "..". Returns 0, or minus an error number.
template <class Visit>
long for_each_name(const char* path, const Visit& visit) {
  const RawFile folder(path, O_DIRECTORY | O_NONBLOCK);
  if (!folder) return folder.get();
  alignas(dirent64) char entries[4096];
  for (;;) {
    const long size = call(SYS_getdents64, folder.get(), entries, sizeof entries);
    // /proc gives ENOENT once a process has gone.
    if (size <= 0) return size == -ENOENT ? 0 : size;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      if (const std::string_view name = entry->d_name; name != "." && name != "..") visit(name);
      at += entry->d_reclen;
    }
  }
}

}  // namespace hkc::sys
