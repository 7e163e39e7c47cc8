#include "src/host/stopped/descriptors/held_names.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <new>
#include <utility>

#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

// What one restart has left. It starts a mapping, and the entries follow it.
struct HeldNames {
  HeldNames* earlier;
  size_t size;
  size_t taken;

  char* entries() { return reinterpret_cast<char*>(this + 1); }
  // Some programs copy a whole dirent, however short its name is.
  size_t mapped_bytes() const { return sizeof(HeldNames) + size + sizeof(dirent64); }
};

struct FolderStream {
  HeldNames* held;
  bool is_read_by_readdir;
};

constinit std::array<FolderStream, 16384> folder_streams{};

FolderStream* stream_at(int fd) {
  return static_cast<size_t>(fd) < folder_streams.size() ? &folder_streams[fd] : nullptr;
}

}  // namespace

void note_readdir(int fd) noexcept {
  if (FolderStream* stream = stream_at(fd)) stream->is_read_by_readdir = true;
}

const dirent64* take_held_name(int fd) noexcept {
  const FolderStream* stream = stream_at(fd);
  for (HeldNames* held = stream != nullptr ? stream->held : nullptr; held != nullptr; held = held->earlier) {
    while (held->taken < held->size) {
      const auto* entry = reinterpret_cast<const dirent64*>(held->entries() + held->taken);
      held->taken += entry->d_reclen;
      struct stat status;
      if (sys::call(SYS_newfstatat, fd, &entry->d_name[0], &status, AT_SYMLINK_NOFOLLOW) != -ENOENT)
        return entry;
    }
  }
  return nullptr;
}

void forget_stream(int fd) noexcept {
  FolderStream* stream = stream_at(fd);
  if (stream == nullptr) return;
  for (HeldNames* held = std::exchange(*stream, {}).held; held != nullptr;) {
    HeldNames* const done = std::exchange(held, held->earlier);
    sys::call(SYS_munmap, done, done->mapped_bytes());
  }
}

bool is_read_by_readdir(int fd) noexcept {
  const FolderStream* stream = stream_at(fd);
  return stream != nullptr && stream->is_read_by_readdir;
}

bool hold_names(int fd, std::string_view entries) noexcept {
  FolderStream& stream = folder_streams[fd];
  const HeldNames header{stream.held, entries.size(), 0};
  const long start = sys::call(SYS_mmap, 0, header.mapped_bytes(), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start < 0) return false;
  stream.held = new (reinterpret_cast<void*>(start)) HeldNames(header);
  entries.copy(stream.held->entries(), entries.size());
  return true;
}

}  // namespace hkc::host::files
