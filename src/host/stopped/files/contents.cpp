#include "src/host/stopped/files/contents.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "src/sys/aside.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/syscall.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

// The task shares the thread-local data of the thread that waits for it.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_aside = false;

}  // namespace

bool run_aside(void (*work)(void*), void* context) {
  if (is_aside) return work(context), true;
  int last_error = 0;
  is_aside = true;
  const int failure = sys::run_aside([&] {
    work(context);
    last_error = errno;
    return 0;
  });
  is_aside = false;
  errno = failure != 0 ? failure : last_error;
  return failure == 0;
}

Fd open_aside(const char* path) {
  const long fd = sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (fd < 0) errno = static_cast<int>(-fd);
  return Fd(fd < 0 ? -1 : static_cast<int>(fd));
}

bool has_settled(const struct stat& status) {
  // Some file systems count only whole seconds, or pairs of them.
  const int64_t tick = status.st_ctim.tv_nsec == 0 ? 2 * sys::kSecond : kTickOfFileTimes;
  return sys::kernel_clock(CLOCK_REALTIME) - sys::to_nanoseconds(status.st_ctim) >= tick;
}

uint64_t read_up_to(int fd, char* into, uint64_t size, uint64_t position) {
  uint64_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, into + done, size - done, position + done));
    if (got <= 0) break;
    done += got;
  }
  return done;
}

Hash chain_hash(Hash so_far, std::span<const char> piece) {
  const std::array both{so_far, hash_bytes(piece.data(), piece.size())};
  return hash_bytes(both.data(), sizeof both);
}

uint64_t chain_zeros(Hash& so_far, uint64_t zeros) {
  sys::MappedVector<char> piece;
  if (zeros < kHashPiece || !piece.resize(kHashPiece)) return 0;
  std::array both{so_far, hash_bytes(piece.data(), kHashPiece)};
  for (uint64_t left = zeros / kHashPiece; left > 0; --left) both[0] = hash_bytes(both.data(), sizeof both);
  so_far = both[0];
  return zeros / kHashPiece * kHashPiece;
}

std::optional<Hash> hash_range(int fd, uint64_t start, uint64_t size) {
  sys::MappedVector<char> piece;
  if (!piece.resize(kHashPiece)) return std::nullopt;
  Hash hash;
  for (uint64_t done = 0; done < size; done += kHashPiece) {
    const uint64_t wanted = std::min(kHashPiece, size - done);
    if (read_up_to(fd, piece.data(), wanted, start + done) != wanted) return std::nullopt;
    hash = chain_hash(hash, {piece.data(), wanted});
  }
  return hash;
}

std::optional<Blob> copy_range(int fd, uint64_t position, uint64_t size, sys::MappedVector<char>& blobs) {
  errno = ENOMEM;
  if (!blobs.reserve(blobs.size() + size)) return std::nullopt;
  const Blob blob{blobs.size(), read_up_to(fd, blobs.end(), size, position)};
  blobs.resize(blob.offset + blob.size);
  return blob;
}

bool copy_contents(int fd, File& file, sys::MappedVector<char>& blobs) {
  const auto size = static_cast<off_t>(file.size);
  for (off_t at = 0; at < size;) {
    const off_t data = lseek(fd, at, SEEK_DATA);
    if ((data < 0 && errno == ENXIO) || data >= size) break;
    // A file system that can't find holes has none.
    const off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
    const uint64_t start = std::max(data, at);
    at = hole <= data ? size : std::min(hole, size);
    const std::optional<Blob> blob = copy_range(fd, start, at - start, blobs);
    if (!blob || blob->size != at - start) return false;
    file.runs.push_back({start, *blob});
  }
  file.copied = true;
  return true;
}

}  // namespace hkc::host::files
