// The one thread that calls MPI. It runs the relay, does errands for the other threads, and sleeps as much as
// the rank's wishes and the number of CPUs allow.
#pragma once

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "mpi/proxy/relay.h"

namespace hkc::mpi::proxy {

class Pump {
 public:
  // On the MPI thread, as are the next four. Calls `now_and_then` after each nap, and often while awake.
  void run(const std::function<void()>& now_and_then);
  void stop() { stopped_ = true; }
  void attach(Wire& wire, Stage* stage, std::string_view backlog);
  Host& host() { return host_; }
  Relay* relay() { return relay_ ? &*relay_ : nullptr; }

  // For other threads: has the MPI thread call `step` until it is true.
  void repeat(const std::function<bool()>& step);
  void once(const std::function<void()>& step);
  // `start` adds requests, and this returns when they are complete.
  void complete(const std::function<void(std::vector<MPI_Request>&)>& start);

 private:
  using Clock = std::chrono::steady_clock;

  bool do_errands();
  bool rank_waits() const { return wire_ != nullptr && wire_->waiters != 0; }
  void rest(Clock::duration idle);
  void nap(Clock::duration time);

  Host host_;
  const Cores cores_ = host_.cores();
  Wire* wire_ = nullptr;
  std::optional<Relay> relay_;
  Bell first_bell_{};
  std::atomic<Bell*> bell_{&first_bell_};
  bool stopped_ = false;
  bool napped_ = false;
  bool rank_waited_ = false;  // When last looked at.

  std::mutex lock_;
  std::condition_variable finished_;
  std::vector<const std::function<bool()>*> errands_;
  std::atomic<uint32_t> errands_given_{0};
  uint32_t errands_seen_ = 0;
  uint32_t errands_done_ = 0;
};

}  // namespace hkc::mpi::proxy
