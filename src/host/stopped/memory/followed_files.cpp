#include "src/host/stopped/memory/followed_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host {
namespace {

struct OpenFile {
  uint64_t device;
  uint64_t inode;
  int fd;
  bool is_writable;
};

void list_readable_files(sys::MappedVector<OpenFile>& files) {
  sys::for_each_name("/proc/thread-self/fd", [&](std::string_view name) {
    const auto fd = static_cast<int>(sys::to_number(name));
    const long flags = sys::call(SYS_fcntl, fd, F_GETFL);
    struct stat status = {};
    if (flags >= 0 && (flags & (O_WRONLY | O_PATH)) == 0 && sys::call(SYS_fstat, fd, &status) == 0 &&
        S_ISREG(status.st_mode))
      files.push_back({status.st_dev, status.st_ino, fd, (flags & O_RDWR) != 0});
  });
}

}  // namespace

bool FollowedFiles::note(std::span<const Mapping> private_ones, std::span<const Mapping> shared_ones,
                         Refusal& refusal) {
  sys::MappedVector<OpenFile> files;
  if (!private_ones.empty()) list_readable_files(files);
  for (const Mapping& mapping : private_ones) {
    const auto is_same = [&](const auto& other) {
      return other.device == mapping.device && other.inode == mapping.inode;
    };
    const bool is_written_here = std::ranges::any_of(shared_ones, [&](const Mapping& other) {
      return is_same(other) && (other.protection & PROT_WRITE) != 0;
    });
    const OpenFile* file = std::ranges::find_if(files, is_same);
    if (file != files.end() && count_ < followed_.size()) {
      followed_[count_++] = {mapping.start, mapping.size, mapping.offset, mapping.protection, file->fd};
    } else if (is_written_here || (file != files.end() && file->is_writable)) {
      return refusal.because("keep it open, or map it shared",
                             "{} is mapped privately, and the program can change it under that mapping",
                             mapping.name);
    }
  }
  return true;
}

// A page that differs from the file is the program's own.
void FollowedFiles::map_again() const {
  for (const auto& [start, size, offset, protection, fd] : std::span(followed_).first(count_)) {
    struct stat status = {};
    const long fresh = sys::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, offset);
    if (fresh < 0 || sys::call(SYS_fstat, fd, &status) != 0) continue;
    sys::call(SYS_mprotect, start, size, PROT_READ);
    for (uint64_t at = 0; at < size && offset + at < static_cast<uint64_t>(status.st_size);
         at += sys::kPageSize) {
      auto* const page = reinterpret_cast<void*>(fresh + at);
      const auto* const saved = reinterpret_cast<const void*>(start + at);
      if (std::memcmp(page, saved, sys::kPageSize) != 0) std::memcpy(page, saved, sys::kPageSize);
    }
    sys::call(SYS_mprotect, fresh, size, protection);
    if (const long moved = sys::call(SYS_mremap, fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
        moved < 0)
      abandon_restart("map a file again", moved);
  }
}

}  // namespace hkc::host
