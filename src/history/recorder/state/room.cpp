#include "src/history/recorder/state/room.h"

#include <sys/statfs.h>

#include <algorithm>
#include <utility>

#include "src/history/recorder/state/status.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// What is free on the history's disk beyond a reserve for the program, which may be less than nothing.
int64_t spare_bytes(Log& log) {
  constexpr uint64_t kLargestReserve = 256 << 20;
  constexpr uint64_t kReservedInodes = 16;
  struct statfs disk = {};
  if (sys::call(SYS_fstatfs, log.folder_fd(), &disk) != 0 || disk.f_blocks == 0) return INT64_MAX;
  // Kept files hold on to inodes too.
  if (disk.f_files != 0 && disk.f_ffree < kReservedInodes) return -1;
  return static_cast<int64_t>(disk.f_bavail * disk.f_frsize -
                              std::min(kLargestReserve, disk.f_blocks * disk.f_frsize / 16));
}

}  // namespace

void Room::start_epoch() {
  close_for_requests();
  older_bytes_ = UINT64_MAX;
  recorder_status.bytes_to_next_look = 0;
}

void Room::open_for_requests(uint64_t bytes_at_start) {
  may_ask_ = may_wait_ = true;
  bytes_at_start_ = std::min(bytes_at_start, limit());
}

void Room::close_for_requests() {
  may_ask_ = may_wait_ = false;
  recorder_status.wait_until = 0;
}

void Room::seek_checkpoint(uint64_t needed, uint64_t log_size) {
  // A restart reads the whole log, which grows even if the program only makes and deletes one file.
  constexpr uint64_t kSlowLog = 256 << 20;
  constexpr int64_t kLongestWait = 3 * sys::kSecond;
  if (ask_ == nullptr) return;
  const uint64_t quarter = (limit() - bytes_at_start_) / 4;
  if ((needed > limit() - 2 * quarter || log_size > kSlowLog) && std::exchange(may_ask_, false)) ask_();
  if (needed > limit() - quarter && needed <= limit() && std::exchange(may_wait_, false))
    recorder_status.wait_until = sys::time_of_day() + kLongestWait;
}

uint64_t Room::bytes_of_older_epochs(Log& log) {
  const int folder = log.folder_fd();
  older_bytes_ = 0;
  for_each_epoch(folder, [&](uint64_t epoch) {
    if (epoch < log.epoch()) older_bytes_ += kept_bytes_of(folder, epoch);
  });
  return older_bytes_;
}

bool Room::drop_oldest(Log& log) {
  const int folder = log.folder_fd();
  uint64_t oldest = log.epoch();
  for_each_epoch(folder, [&](uint64_t epoch) {
    if (epoch < oldest && kept_bytes_of(folder, epoch) != 0) oldest = epoch;
  });
  if (oldest == log.epoch()) return false;
  drop_kept(folder, oldest);
  return kept_bytes_of(folder, oldest) == 0;
}

bool Room::drop_current(Log& log) {
  // A short log gives nothing back that matters, and a restart may need no more than that.
  constexpr uint64_t kLongLog = 256 << 10;
  if (log.size() > kLongLog) {
    log.give_up("", "the disk was full");
    return true;
  }
  const int folder = log.folder_fd();
  if (kept_bytes_of(folder, log.epoch()) == 0) return false;
  drop_kept(folder, log.epoch());
  return kept_bytes_of(folder, log.epoch()) == 0;
}

Room::Answer Room::make(Log& log, uint64_t bytes, bool takes_disk) {
  const uint64_t needed = log.size() + log.kept_bytes() + bytes;
  seek_checkpoint(needed, log.size());
  if (needed > limit()) return Answer::over_limit;
  if (bytes == 0) return Answer::fits;
  while (older_bytes_ > limit() - needed && bytes_of_older_epochs(log) > limit() - needed &&
         drop_oldest(log)) {
  }
  if (!takes_disk) return Answer::fits;
  // The next write looks again, since its budget counted on this room.
  recorder_status.bytes_to_next_look -= static_cast<int64_t>(bytes);
  while (std::cmp_less(spare_bytes(log), bytes)) {
    if (!drop_oldest(log)) return Answer::disk_full;
  }
  return Answer::fits;
}

void Room::leave_disk_for(Log& log, uint64_t bytes) {
  while (std::cmp_less(spare_bytes(log), bytes) && give_some_back(log)) {
  }
  // Others write to the disk too, so it looks again long before this room can be used up.
  recorder_status.bytes_to_next_look = std::clamp<int64_t>(spare_bytes(log) / 4, 64 << 10, 64 << 20);
}

bool Room::is_disk_full(Log& log) { return spare_bytes(log) <= 0; }

bool Room::give_some_back(Log& log) { return drop_oldest(log) || drop_current(log); }

}  // namespace hkc::history
