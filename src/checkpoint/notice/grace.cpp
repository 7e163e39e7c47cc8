#include "src/checkpoint/notice/grace.h"

#include <algorithm>

namespace hkc::checkpoint {
namespace {

constexpr double kShareOfTheNotice = 0.4;
constexpr double kLatestFirstCheckpoint = 10;

}  // namespace

void Grace::start(double now) {
  started_ = now;
  last_.reset();
  bytes_per_second_.reset();
}

void Grace::measured(const Checkpoint& checkpoint) {
  if (checkpoint.changed >= checkpoint.bytes / 2) {
    seconds_per_byte_ = checkpoint.seconds / std::max(checkpoint.changed, 1.0);
  } else {
    fixed_seconds_ = std::max(checkpoint.seconds - checkpoint.changed * seconds_per_byte_, 0.0);
  }
  seconds_for_all_ = checkpoint.bytes * seconds_per_byte_;
  if (checkpoint.is_delta && last_) {
    watched_for_ = checkpoint.began - last_->began;
    // A job that is loading its data will not go on at that rate, and plan() is told of growth anyway.
    const double grown = std::max(checkpoint.bytes - last_->bytes, 0.0);
    bytes_per_second_ = std::max(checkpoint.changed - grown, 1.0) / watched_for_;
  }
  last_ = checkpoint;
}

Grace::Plan Grace::plan(double grace, double growth) const {
  if (!last_) return {started_ + std::min(kShareOfTheNotice * grace, kLatestFirstCheckpoint)};
  const double full = seconds_for_all_ + growth * seconds_per_byte_;
  if (full <= kShareOfTheNotice * grace) return {};

  // The program gets at least half of the time to itself.
  const double earliest = last_->began + 2 * last_->seconds;
  if (!bytes_per_second_) return {std::max(earliest, last_->began + kShareOfTheNotice * grace), true};

  const double longest = std::max(10 * grace, 20 * last_->seconds);
  const double writing = kShareOfTheNotice * (grace - fixed_seconds_);
  const double room = writing / seconds_per_byte_;
  if (writing <= 0 || room / *bytes_per_second_ < 2 * (fixed_seconds_ + writing)) {
    // More checkpoints would not help. These few bound the loss, and show when the program has calmed down.
    return {last_->began + longest, true, full > grace ? std::optional(full) : std::nullopt};
  }
  // A rate says little about a much longer time than it was seen for.
  const double interval = std::min({(room - growth) / *bytes_per_second_, 2 * watched_for_, longest});
  return {std::max(last_->began + interval, last_->began + last_->seconds), true};
}

bool Grace::is_in_the_way(double grace, double elapsed) const {
  return seconds_for_all_ - elapsed > kShareOfTheNotice * grace;
}

}  // namespace hkc::checkpoint
