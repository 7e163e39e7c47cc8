#include "src/checkpoint/blocker_watch.h"

#include <algorithm>
#include <ctime>

#include "src/base/log.h"

namespace hkc::checkpoint {
namespace {

constexpr std::chrono::nanoseconds kShortestPause = std::chrono::seconds(1);
constexpr int kPausePerCost = 1000;
constexpr size_t kMostWarnings = 32;

std::chrono::nanoseconds thread_time() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// Without its numbers, so that the next child or connection of one kind is not a new blocker.
std::string kind_of(const Error& blocker) {
  std::string kind = blocker.what;
  std::erase_if(kind, [](char c) { return c >= '0' && c <= '9'; });
  return kind;
}

}  // namespace

std::chrono::nanoseconds BlockerWatch::look(const Sequence& sequence) {
  const std::chrono::nanoseconds start = thread_time();
  std::set<std::string> seen;
  bool unconfirmed = false;
  for (const Error& blocker : sequence.blockers()) {
    seen.insert(blocker.what);
    if (told_.size() >= kMostWarnings || told_.contains(kind_of(blocker))) continue;
    if (seen_last_time_.contains(blocker.what)) {
      already_told(blocker);
      log_warning("a checkpoint would be refused now: {}", blocker.message());
    } else {
      unconfirmed = seen_last_time_.empty();
    }
  }
  seen_last_time_ = std::move(seen);
  return unconfirmed ? kShortestPause : std::max(kShortestPause, (thread_time() - start) * kPausePerCost);
}

void BlockerWatch::already_told(const Error& blocker) {
  if (told_.size() < kMostWarnings) told_.insert(kind_of(blocker));
}

}  // namespace hkc::checkpoint
