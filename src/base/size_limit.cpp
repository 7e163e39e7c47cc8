#include "src/base/size_limit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "src/base/file.h"

namespace hkc {
namespace {

std::string in_words(uint64_t bytes) {
  if (bytes % (1 << 30) == 0) return fmt::format("{} GiB", bytes >> 30);
  return bytes % (1 << 20) == 0 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} KiB", bytes >> 10);
}

}  // namespace

Error too_large(const std::string& path, const SizeLimit& limit) {
  return error("{} is larger than {}, the limit for {}", path, in_words(limit.bytes), limit.kind)
      .advise("check that it is the right file");
}

Result<std::string> read_within(int fd, const std::string& path, const SizeLimit& limit) {
  struct stat status{};
  const uint64_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  if (size > limit.bytes) return too_large(path, limit);
  std::string bytes;
  for (size_t filled = 0; filled <= limit.bytes;) {
    try {
      if (filled == bytes.size()) {
        const uint64_t wanted = std::max<uint64_t>({size + 1, 2 * filled, 4096});
        bytes.resize(wanted >= limit.bytes ? limit.bytes + 1 : wanted);
      }
    } catch (const std::bad_alloc&) {
      return with_os_error("can't read " + path, ENOMEM).advise("check that it is the right file");
    }
    const ssize_t got = TEMP_FAILURE_RETRY(read(fd, bytes.data() + filled, bytes.size() - filled));
    if (got < 0) return os_error("can't read {}", path);
    filled += got;
    if (got == 0) {
      bytes.resize(filled);
      return bytes;
    }
  }
  return too_large(path, limit);
}

Result<std::string> read_within(const std::string& path, const SizeLimit& limit) {
  const Result<Fd> file = open_file(path, O_RDONLY);
  return file ? read_within(file->get(), path, limit) : file.error();
}

}  // namespace hkc
