#include "softgpu/driver/work/host_function.h"

#include <pthread.h>

#include <thread>

#include "softgpu/driver/entry.h"

namespace softgpu::driver {
namespace {

struct Job {
  std::function<void(CUresult)> function;
  CUresult status = CUDA_SUCCESS;
  bool handed_over = false;
  bool done = false;
};

struct Worker {
  bool started = false;
  std::condition_variable bell;
  std::deque<Job*> jobs;
};

[[noreturn]] void run_jobs() {
  pthread_setname_np(pthread_self(), "softgpu-host");
  Call::forbid();
  Worker& worker = immortal<Worker>();
  const Guard guard;
  while (true) {
    while (worker.jobs.empty()) sleep_on(worker.bell);
    Job& job = *worker.jobs.front();
    worker.jobs.pop_front();
    {
      const Unlocked unlocked;
      job.function(job.status);
    }
    job.done = true;
    wake_device();
  }
}

class HostTask : public Task {
 public:
  explicit HostTask(std::function<void(CUresult)> function) : job_{std::move(function)} {}

  Progress advance(Context& context) override {
    if (!job_.handed_over) hand_over(context.fault);
    return job_.done ? Progress::kDone : Progress::kBlocked;
  }

  Progress abandon(Context& context) override { return advance(context); }

 private:
  void hand_over(CUresult status) {
    job_.status = status;
    job_.handed_over = true;
    immortal<Worker>().jobs.push_back(&job_);
    immortal<Worker>().bell.notify_one();
  }

  Job job_;
};

}  // namespace

std::unique_ptr<Task> host_task(std::function<void(CUresult)> function) {
  if (!immortal<Worker>().started) std::thread(run_jobs).detach();
  immortal<Worker>().started = true;
  return std::make_unique<HostTask>(std::move(function));
}

void HostCommand::enqueue(Stream& stream) const {
  driver::enqueue(stream, host_task([call = parameters](CUresult status) {
                    if (status == CUDA_SUCCESS) call.fn(call.userData);
                  }));
}

}  // namespace softgpu::driver
