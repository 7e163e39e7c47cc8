#include "src/checkpoint/requests/api_requests.h"

namespace hkc::checkpoint {
namespace {

thread_local unsigned hold_depth = 0;

}  // namespace

void ApiRequests::hold() {
  if (hold_depth++ > 0) return;
  std::unique_lock lock(mutex_);
  // Not while a capture is only wanted: a thread that holds may be waiting for this one.
  changed_.wait(lock, [&] { return capture_ != Capture::begun && !holds_wait_; });
  ++holders_;
}

Status ApiRequests::release() {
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

bool ApiRequests::this_thread_holds() { return hold_depth > 0; }

void ApiRequests::submit(ApiRequest* request) {
  const std::lock_guard lock(mutex_);
  if (request) waiting_.push_back(request);
  requested_ = true;
}

Status ApiRequests::await(const ApiRequest& request) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return request.outcome.has_value(); });
  return *request.outcome;
}

bool ApiRequests::take_requests() {
  if (!requested_) return false;
  const std::lock_guard lock(mutex_);
  taken_.insert(taken_.end(), waiting_.begin(), waiting_.end());
  waiting_.clear();
  requested_ = false;
  return true;
}

void ApiRequests::settle(const Status& outcome) {
  const std::lock_guard lock(mutex_);
  for (ApiRequest* request : taken_) request->outcome = outcome;
  taken_.clear();
  changed_.notify_all();
}

bool ApiRequests::begin_capture(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  capture_ = holders_ == 0 ? Capture::begun : Capture::wanted;
  return changed_.wait_for(lock, patience, [&] { return capture_ == Capture::begun; });
}

void ApiRequests::end_capture() {
  const std::lock_guard lock(mutex_);
  capture_ = Capture::none;
  changed_.notify_all();
}

void ApiRequests::keep_holds_waiting(bool waiting) {
  const std::lock_guard lock(mutex_);
  holds_wait_ = waiting;
  changed_.notify_all();
}

void ApiRequests::deliver(const Result<image::Written>& snapshot) {
  std::unique_lock lock(mutex_);
  if (!snapshot_due_) return;
  snapshot_ = snapshot;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !snapshot_; });
}

std::optional<Result<image::Written>> ApiRequests::await_snapshot(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  snapshot_due_ = true;
  changed_.wait_for(lock, patience, [&] { return snapshot_.has_value(); });
  return snapshot_;
}

void ApiRequests::end_snapshot() {
  const std::lock_guard lock(mutex_);
  snapshot_due_ = false;
  snapshot_.reset();
  changed_.notify_all();
}

}  // namespace hkc::checkpoint
