#include "src/checkpoint/requests/api_requests.h"

namespace hkc::checkpoint {
namespace {

thread_local unsigned hold_depth = 0;

}  // namespace

void AppRequests::hold() {
  if (hold_depth++ > 0) return;
  std::unique_lock lock(mutex_);
  // Not while a capture is only wanted: a thread that holds may be waiting for this one.
  changed_.wait(lock, [&] { return capture_ != Capture::begun; });
  ++holders_;
}

Status AppRequests::release() {
  if (hold_depth == 0) return error("this thread has no hold to release");
  if (--hold_depth > 0) return {};
  const std::lock_guard lock(mutex_);
  // A forked child has its parent's depth, and a count of its own.
  if (holders_ > 0) --holders_;
  // At once, or a loop that holds again straight away would never be saved.
  if (holders_ == 0 && capture_ == Capture::wanted) capture_ = Capture::begun;
  changed_.notify_all();
  return {};
}

bool AppRequests::this_thread_holds() { return hold_depth > 0; }

void AppRequests::wish(Wish* wish) {
  const std::lock_guard lock(mutex_);
  if (wish) waiting_.push_back(wish);
  wished_ = true;
}

Status AppRequests::await(const Wish& wish) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return wish.outcome.has_value(); });
  return *wish.outcome;
}

bool AppRequests::take_wishes() {
  if (!wished_) return false;
  const std::lock_guard lock(mutex_);
  taken_.insert(taken_.end(), waiting_.begin(), waiting_.end());
  waiting_.clear();
  wished_ = false;
  return true;
}

void AppRequests::settle(const Status& outcome) {
  const std::lock_guard lock(mutex_);
  for (Wish* wish : taken_) wish->outcome = outcome;
  taken_.clear();
  changed_.notify_all();
}

bool AppRequests::begin_capture(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  capture_ = holders_ == 0 ? Capture::begun : Capture::wanted;
  return changed_.wait_for(lock, patience, [&] { return capture_ == Capture::begun; });
}

void AppRequests::end_capture() {
  const std::lock_guard lock(mutex_);
  capture_ = Capture::none;
  changed_.notify_all();
}

void AppRequests::deliver(const Result<image::Written>& snapshot) {
  std::unique_lock lock(mutex_);
  if (!snapshot_due_) return;
  snapshot_ = snapshot;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !snapshot_; });
}

std::optional<Result<image::Written>> AppRequests::await_snapshot(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  snapshot_due_ = true;
  changed_.wait_for(lock, patience, [&] { return snapshot_.has_value(); });
  return snapshot_;
}

void AppRequests::end_snapshot() {
  const std::lock_guard lock(mutex_);
  snapshot_due_ = false;
  snapshot_.reset();
  changed_.notify_all();
}

}  // namespace hkc::checkpoint
