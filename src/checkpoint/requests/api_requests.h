// What the program itself asks through hkc.h, on its way from the program's threads to the checkpoint thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "src/base/error.h"
#include "src/image/writer.h"

namespace hkc::checkpoint {

// One call of hkc_checkpoint().
struct ApiRequest {
  std::optional<Status> outcome;
};

// Nothing here may be called while threads are stopped, since one of them may hold the mutex.
class ApiRequests {
 public:
  // ---- For the program's threads.

  // Holds nest, and belong to a thread. hold() waits while a checkpoint is capturing the process.
  void hold();
  Status release();
  static bool this_thread_holds();

  // With null, nobody waits for the outcome. Wake the checkpoint thread before await().
  void submit(ApiRequest* request);
  Status await(const ApiRequest& request);

  // From now on a trigger asks the program for a snapshot of its buffers, and no image is taken.
  void use_snapshots() { uses_snapshots_ = true; }
  bool uses_snapshots() const { return uses_snapshots_; }
  bool snapshot_due() const { return snapshot_due_; }
  // If one is due, returns only once the checkpoint thread has dealt with it.
  void deliver(const Result<image::Written>& snapshot);

  // ---- For the checkpoint thread.

  bool has_requests() const { return requested_; }
  // Those made so far go to the next settle(). Returns whether there were any.
  bool take_requests();
  void settle(const Status& outcome);

  // From the first call on, the release of the last hold begins the capture. Returns whether it has begun.
  bool begin_capture(std::chrono::milliseconds patience);
  void end_capture();
  // A thread that took a hold and then waited for the GPU would keep a suspended job from being saved.
  void keep_holds_waiting(bool waiting);

  // From the first call on, a snapshot is due.
  std::optional<Result<image::Written>> await_snapshot(std::chrono::milliseconds patience);
  void end_snapshot();

 private:
  enum class Capture { none, wanted, begun };

  std::mutex mutex_;
  std::condition_variable changed_;
  unsigned holders_ = 0;
  bool holds_wait_ = false;
  Capture capture_ = Capture::none;
  std::vector<ApiRequest*> waiting_;
  std::vector<ApiRequest*> taken_;
  std::optional<Result<image::Written>> snapshot_;
  std::atomic<bool> requested_{false};
  std::atomic<bool> uses_snapshots_{false};
  std::atomic<bool> snapshot_due_{false};
};

}  // namespace hkc::checkpoint
