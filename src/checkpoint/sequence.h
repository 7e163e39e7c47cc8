// The steps of one checkpoint, in their order.
#pragma once

#include <chrono>
#include <functional>

#include "src/base/error.h"
#include "src/checkpoint/run.h"
#include "src/host/process.h"
#include "src/image/writer.h"

namespace hkc::checkpoint {

struct Request {
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  bool exit = false;    // Once the image is safe.
  bool urgent = false;  // The process is about to be killed.
};

// What the sequence leaves to the checkpoint thread.
class Observer {
 public:
  // Returns once `fd` is readable. The app runs meanwhile.
  virtual void await(int fd) = 0;
  // Exactly one of these three ends each checkpoint. Before an exit, saved() runs while threads are stopped.
  virtual void saved(const image::Manifest& manifest, const image::Written& written) = 0;
  virtual void refused(const Error& why) = 0;
  virtual void restarted(const host::Restarted& restart) = 0;

 protected:
  ~Observer() = default;
};

// Returns with the app running, here and in each process restarted from the image. Ends the process instead
// if the request says so and the image is safe, or if the driver will not run the app again.
void take_checkpoint(Run& run, const Request& request, Observer& observer);

}  // namespace hkc::checkpoint
