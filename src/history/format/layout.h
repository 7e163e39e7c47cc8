// Finding things in a history's folder (records.h). Nothing here allocates, throws or sets errno.
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <cstdint>
#include <string_view>

#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::history {

// A path inside the folder, such as "3/kept/NAME".
using InnerPath = sys::FixedText<128>;

inline InnerPath log_path(uint64_t epoch) { return InnerPath("{}/log", epoch); }
inline InnerPath kept_path(uint64_t epoch, std::string_view name = "") {
  return InnerPath("{}/kept/{}", epoch, name);
}
inline InnerPath tally_path(uint64_t epoch, std::string_view id) {
  return InnerPath("{}/tally.{}", epoch, id);
}

// A close-on-exec descriptor for a moment. A file that it creates is for its owner alone.
class OpenedAt {
 public:
  OpenedAt(int folder, const char* path, int flags)
      : fd_(sys::call(SYS_openat, folder, path, flags | O_CLOEXEC, 0600)) {}
  OpenedAt(const OpenedAt&) = delete;
  OpenedAt& operator=(const OpenedAt&) = delete;
  ~OpenedAt() {
    if (fd_ >= 0) sys::call(SYS_close, fd_);
  }

  int get() const { return fd_; }
  int error() const { return fd_ < 0 ? -fd_ : 0; }

 private:
  int fd_;
};

// Calls `visit` with a descriptor of the subfolder and each name in it. Returns 0 or an error number. Unlike
// sys::for_each_name(), it fits on the stack of a signal handler.
template <class Visit>
int for_each_entry(int folder, const char* subfolder, const Visit& visit) {
  const OpenedAt listed(folder, subfolder, O_DIRECTORY | O_NOFOLLOW);
  if (listed.error() != 0) return listed.error();
  alignas(dirent64) char entries[512];
  for (;;) {
    const long size = sys::call(SYS_getdents64, listed.get(), entries, sizeof entries);
    if (size <= 0) return -size;
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      if (const std::string_view name = entry->d_name; name != "." && name != "..") visit(listed.get(), name);
      at += entry->d_reclen;
    }
  }
}

// Calls `visit` with the number of each epoch, in no order.
template <class Visit>
int for_each_epoch(int folder, const Visit& visit) {
  return for_each_entry(folder, ".", [&](int, std::string_view name) {
    if (name.find_first_not_of("0123456789") == std::string_view::npos) visit(sys::to_number(name));
  });
}

// What an epoch has in kept/, by its log.
uint64_t kept_bytes_of(int folder, uint64_t epoch);
// Deletes an epoch's kept/.
void drop_kept(int folder, uint64_t epoch);

// Hexadecimal digits for a name that no other process or machine will choose.
sys::FixedText<17> unique_name();

}  // namespace hkc::history
