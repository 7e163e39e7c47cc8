#include "src/host/restart/streams.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/host/restart/restoring.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

bool is_given_as(int fd, const struct stat& file) {
  struct stat given{};
  return given_to_restart(fd, given) && same_inode(given, file);
}

}  // namespace

int find_given_stream(const struct stat& file) {
  if (!S_ISREG(file.st_mode)) return -1;
  return is_given_as(STDOUT_FILENO, file)   ? STDOUT_FILENO
         : is_given_as(STDERR_FILENO, file) ? STDERR_FILENO
                                            : -1;
}

bool writes_at_end(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
         ((fcntl(fd, F_GETFL) & O_APPEND) != 0 || lseek(fd, 0, SEEK_CUR) >= status.st_size);
}

pid_t silent_parent(const struct stat& file) {
  if (!is_given_as(STDOUT_FILENO, file) || is_given_as(STDERR_FILENO, file)) return 0;
  const pid_t parent = getppid();
  return name_of(read_link(fmt::format("/proc/{}/exe", parent))) == "hkc" ? parent : 0;
}

StreamEnds::StreamEnds()
    : output_at_end_(writes_at_end(STDOUT_FILENO)), errors_at_end_(writes_at_end(STDERR_FILENO)) {}

StreamEnds::~StreamEnds() {
  if (output_at_end_) lseek(STDOUT_FILENO, 0, SEEK_END);
  if (errors_at_end_) lseek(STDERR_FILENO, 0, SEEK_END);
}

}  // namespace hkc::host::files
