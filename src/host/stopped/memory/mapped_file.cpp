#include "src/host/stopped/memory/mapped_file.h"

#include "src/ids/program.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/syscall.h"
#include "src/sys/time.h"

namespace hkc::host {
namespace {

constexpr size_t kBlock = 256 << 10;  // Part of the hash's definition.

// Mapped files up to these sizes travel in the image.
constexpr off_t kSmallFile = 16 << 20;
constexpr off_t kSmallProgram = 256 << 20;

// The driver's library must match the kernel module of the machine, so it never travels.
bool is_driver(const Mapping& mapping) { return mapping.base_name().starts_with("libcuda.so"); }

}  // namespace

PathBuffer path_of(const Mapping& mapping) {
  PathBuffer path = {};
  mapping.name.copy(path.data(), path.size() - 1);
  return path;
}

PathBuffer program_path() {
  PathBuffer path = {};
  std::string_view(ids::note_program()).copy(path.data(), path.size() - 1);
  return path;
}

bool file_travels(const Mapping& mapping, std::string_view program) {
  struct stat status = {};
  if (mapping.deleted() || sys::call(SYS_stat, path_of(mapping).data(), &status) != 0 ||
      !S_ISREG(status.st_mode))
    return true;
  return !is_driver(mapping) && status.st_size <= (mapping.name == program ? kSmallProgram : kSmallFile);
}

int64_t modified_ns(const Mapping& mapping) {
  struct stat status = {};
  if (sys::call(SYS_stat, path_of(mapping).data(), &status) != 0 || status.st_ino != mapping.inode) return 0;
  return sys::to_nanoseconds(status.st_mtim);
}

Hash identity_of(const struct stat& status) {
  const int64_t facts[] = {static_cast<int64_t>(status.st_dev),
                           static_cast<int64_t>(status.st_ino),
                           status.st_size,
                           status.st_mtim.tv_sec,
                           status.st_mtim.tv_nsec,
                           status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec};
  return hash_bytes(facts, sizeof facts);
}

std::optional<Hash> hash_file_range(int fd, uint64_t offset, uint64_t size) {
  sys::MappedVector<char> block;
  if (!block.reserve(kBlock)) return {};
  Hash chain[2];
  for (uint64_t done = 0; done < size; done += kBlock) {
    const size_t wanted = std::min(kBlock, size - done);
    size_t filled = 0;
    while (filled < wanted) {
      const long got =
          sys::call(SYS_pread64, fd, block.data() + filled, wanted - filled, offset + done + filled);
      if (got < 0) return {};
      if (got == 0) break;
      filled += got;
    }
    chain[1] = hash_bytes(block.data(), filled);
    chain[0] = hash_bytes(chain, sizeof chain);
    if (filled < wanted) break;
  }
  return chain[0];
}

}  // namespace hkc::host
