#include "src/jobs/launch/input_log.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace hkc::jobs {

void InputLog::append(std::string_view bytes) {
  const bool stored = end_ - begin_ + bytes.size() <= limit_ && store(bytes);
  end_ += bytes.size();
  if (stored) return;
  file_.reset();
  file_begin_ = begin_ = end_;
}

// The log never takes more than it leaves free, so that the program is not short of room because of it.
bool InputLog::store(std::string_view bytes) {
  constexpr uint64_t kCheckEvery = 1 << 20;
  if (!file_) {
    std::string name = folder_ + "/.input-XXXXXX";
    file_ = Fd(mkostemp(name.data(), O_CLOEXEC));
    if (!file_) return false;
    unlink(name.c_str());
  }
  struct statvfs disk{};
  if ((end_ + bytes.size()) / kCheckEvery != end_ / kCheckEvery && fstatvfs(file_.get(), &disk) == 0 &&
      disk.f_blocks != 0 && disk.f_bavail * disk.f_frsize < end_ - begin_)
    return false;
  return static_cast<bool>(write_all(file_.get(), bytes));
}

std::string InputLog::read(uint64_t offset) const {
  constexpr uint64_t kMost = 64 << 10;
  std::string bytes(std::min(end_ - offset, kMost), '\0');
  const ssize_t got =
      pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset - file_begin_));
  if (got <= 0) fail(os_error("can't read the job's input back from {}", folder_));
  bytes.resize(got);
  return bytes;
}

// Where files can't have holes, the bytes stay and count towards the limit.
void InputLog::forget_before(uint64_t offset) {
  if (offset > begin_ && fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                                   static_cast<off_t>(offset - file_begin_)) == 0)
    begin_ = offset;
}

}  // namespace hkc::jobs
