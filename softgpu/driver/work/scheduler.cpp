#include "softgpu/driver/work/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <thread>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/machine/attachment.h"

namespace softgpu::driver {
namespace {

constexpr size_t kStreamDepth = 1024;

struct Scheduler {
  std::vector<std::shared_ptr<Queue>> busy;
  std::condition_variable bell;
  bool rung = false;
  Deadline alarm;
  bool in_slice = false;
  std::vector<std::shared_ptr<void>> kept;
  uint64_t rounds = 0;
};

Scheduler& scheduler() { return immortal<Scheduler>(); }

class Action : public Task {
 public:
  explicit Action(std::function<void()> step) : step_(std::move(step)) {}

  Progress advance(Context&) override {
    if (step_) step_();
    return Progress::kDone;
  }

 private:
  std::function<void()> step_;
};

bool share_device(const Queue& one, const Queue& other) {
  return one.context->device == other.context->device;
}

bool may_run(const Queue& queue) {
  const Queue::Item& head = queue.items.front();
  const auto is_ahead = [&](const auto& other) {
    return share_device(queue, *other) && other->items.front().order < head.order;
  };
  return reached(head.after) && (controls().queue == 0 || std::ranges::none_of(scheduler().busy, is_ahead));
}

Progress run_slice(Task& task, Context& context) {
  if (context.fault != CUDA_SUCCESS) return task.abandon(context);
  try {
    check_attachment();
    return task.advance(context);
  } catch (const std::exception& exception) {
    context.fault = result_of(exception);
    return Progress::kDone;
  }
}

Progress advance_head(Queue& queue) {
  scheduler().in_slice = true;
  const Progress progress = run_slice(*queue.items.front().task, *queue.context);
  scheduler().in_slice = false;
  scheduler().kept.clear();
  if (progress != Progress::kDone) return progress;
  queue.items.pop_front();
  ++queue.completed;
  if (queue.items.empty()) std::erase(scheduler().busy, queue.shared_from_this());
  announce();
  return progress;
}

// Gives a slice to each queue whose head is of the wanted sort, starting at one that the seed picks.
bool run_round(bool kernels) {
  std::vector<std::shared_ptr<Queue>> queues = scheduler().busy;
  if (queues.size() > 1) {
    const uint64_t first = mix(controls().seed, ++scheduler().rounds) % queues.size();
    std::ranges::rotate(queues, queues.begin() + static_cast<ptrdiff_t>(first));
  }
  bool moved = false;
  for (const auto& queue : queues) {
    if (queue->items.front().task->is_kernel() != kernels || !may_run(*queue)) continue;
    if (advance_head(*queue) != Progress::kBlocked) moved = true;
  }
  return moved;
}

// Copies and writes go first, so that a write queued while the device was held is seen from the release on.
[[noreturn]] void run_device() {
  pthread_setname_np(pthread_self(), "softgpu-device");
  const Guard guard;
  while (true) {
    scheduler().rung = false;
    scheduler().alarm.reset();
    const bool copied = run_round(false);
    const bool computed = run_round(true);
    if (!copied && !computed && !scheduler().rung) sleep_on(scheduler().bell, scheduler().alarm);
  }
}

bool has_room(const Queue& queue) {
  if (controls().queue == 0) return queue.items.size() < kStreamDepth;
  size_t pending = 0;
  for (const auto& other : scheduler().busy) pending += share_device(queue, *other) ? other->items.size() : 0;
  return pending < controls().queue;
}

}  // namespace

std::unique_ptr<Task> action(std::function<void()> step) { return std::make_unique<Action>(std::move(step)); }

bool Marker::reached() const { return queue->completed >= count; }
bool reached(const Markers& markers) { return std::ranges::all_of(markers, &Marker::reached); }

void start_device_thread() { std::thread(run_device).detach(); }

void push(Queue& queue, std::unique_ptr<Task> task, Markers after) {
  const bool was_idle = queue.items.empty();
  queue.items.push_back({std::move(task), std::move(after), new_id()});
  if (!was_idle) return;
  scheduler().busy.push_back(queue.shared_from_this());
  wake_device();
}

void wait_for_room(const Queue& queue) {
  wait_until([&] { return has_room(queue); });
}

const std::vector<std::shared_ptr<Queue>>& busy_queues() { return scheduler().busy; }

bool is_idle(const Context& context) {
  return std::ranges::none_of(scheduler().busy,
                              [&](const auto& queue) { return queue->context.get() == &context; });
}

void wake_device() {
  scheduler().rung = true;
  scheduler().bell.notify_one();
}

void wake_device_at(Clock::time_point time) {
  scheduler().alarm = std::min(scheduler().alarm.value_or(time), time);
}

void keep_through_slice(std::shared_ptr<void> memory) {
  if (memory && scheduler().in_slice) scheduler().kept.push_back(std::move(memory));
}

}  // namespace softgpu::driver
