#include "src/host/stopped/files/contents.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

// Part of the format: a hash is chained over pieces of this size.
constexpr uint64_t kHashPiece = 256 << 10;

uint64_t read_up_to(int fd, char* into, uint64_t size, uint64_t position) {
  uint64_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(fd, into + done, size - done, position + done));
    if (got <= 0) break;
    done += got;
  }
  return done;
}

struct ReadingTask {
  const char* path;
  bool (*use)(void*, int);
  void* context;
  bool done = false;
  int os_error = EINTR;
};

int run_reading_task(void* argument) {
  ReadingTask& task = *static_cast<ReadingTask*>(argument);
  const int fd = open(task.path, O_RDONLY | O_NONBLOCK);
  task.done = fd >= 0 && task.use(task.context, fd);
  task.os_error = errno;
  return 0;
}

}  // namespace

bool read_aside(const char* path, bool (*use)(void*, int), void* context) {
  constexpr size_t kStackSize = 256 << 10;
  sys::MappedVector<char> stack;
  errno = ENOMEM;
  if (!stack.resize(kStackSize)) return false;

  // The task must not run the app's handlers.
  const sys::SignalSet before = sys::set_signal_mask(sys::kAllSignals);
  ReadingTask task{path, use, context};
  // With no exit signal, the app gets no SIGCHLD, and its wait() doesn't see the task.
  const int pid = clone(run_reading_task, stack.end(), CLONE_VM | CLONE_VFORK, &task);
  if (pid < 0) task.os_error = errno;
  if (pid > 0) sys::call(SYS_wait4, pid, nullptr, __WCLONE, nullptr);
  sys::set_signal_mask(before);
  errno = task.os_error;
  return task.done;
}

std::optional<Hash> hash_range(int fd, uint64_t start, uint64_t size) {
  sys::MappedVector<char> piece;
  if (!piece.resize(kHashPiece)) return std::nullopt;
  std::array<Hash, 2> chain{};
  for (uint64_t done = 0; done < size; done += kHashPiece) {
    const uint64_t wanted = std::min(kHashPiece, size - done);
    if (read_up_to(fd, piece.data(), wanted, start + done) != wanted) return std::nullopt;
    chain[1] = hash_bytes(piece.data(), wanted);
    chain[0] = hash_bytes(chain.data(), sizeof chain);
  }
  return chain[0];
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
