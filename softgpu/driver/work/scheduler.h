// The device thread, and the queues that it works through.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "softgpu/driver/core/context.h"

namespace softgpu::driver {

enum class Progress { kDone, kRunning, kBlocked };

// Work at the head of a queue. The device thread calls it with the lock held.
class Task {
 public:
  virtual ~Task() = default;

  // Does a bounded slice of the work. A refusal becomes the context's fault. A task that is blocked must see
  // to a wake_device() or a wake_device_at().
  virtual Progress advance(Context& context) = 0;
  // Takes the place of advance() once the context has faulted.
  virtual Progress abandon(Context& /*context*/) { return Progress::kDone; }
  virtual bool is_kernel() const { return false; }
};

// A task that is over in one step.
std::unique_ptr<Task> action(std::function<void()> step);

struct Queue;

// The point in a queue at which `count` tasks are done.
struct Marker {
  std::shared_ptr<Queue> queue;
  uint64_t count = 0;

  bool reached() const;
};

using Markers = std::vector<Marker>;
bool reached(const Markers& markers);

struct Queue : Object, std::enable_shared_from_this<Queue> {
  struct Item {
    std::unique_ptr<Task> task;
    Markers after;
    uint64_t order = 0;
  };

  bool blocking = true;  // Ordered against the legacy stream.
  std::deque<Item> items;
  uint64_t completed = 0;

  Marker tail() { return {shared_from_this(), completed + items.size()}; }
};

void start_device_thread();

// Never waits: call wait_for_room() first.
void push(Queue& queue, std::unique_ptr<Task> task, Markers after);
void wait_for_room(const Queue& queue);

// Those that have work.
const std::vector<std::shared_ptr<Queue>>& busy_queues();
bool is_idle(const Context& context);

void wake_device();
// For a task, inside advance().
void wake_device_at(Clock::time_point time);

// A slice runs without the lock, so memory that is freed meanwhile must stay mapped until it ends.
void keep_through_slice(std::shared_ptr<void> memory);

}  // namespace softgpu::driver
