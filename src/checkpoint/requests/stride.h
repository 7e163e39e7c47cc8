// Tells when a job has left its start-up behind. A checkpoint of a job that is still loading libraries says
// nothing about the workers, sockets and kernels that it will have for the rest of its life.
#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>

namespace hkc::checkpoint {

// What a job is made of at one moment, as far as that bears on saving it.
struct JobShape {
  // Such as each program and library, and each kind of descriptor with its rough count.
  std::set<std::string> traits;
  uint64_t memory_bytes = 0;
};

// A job is in its stride once it has shown no new trait, and its memory has not grown by a quarter, for as
// long as its start-up took: at least five seconds and at most a minute. One that never settles counts as
// such after ten minutes. Traits that come and go, like a loop's short commands, are new only once.
class Stride {
 public:
  using Duration = std::chrono::steady_clock::duration;

  // `age` is the time since the job started. Returns true once for each stride: the first one, and every
  // later one that has brought new traits.
  bool is_reached(const JobShape& shape, Duration age);
  bool is_awaited() const { return awaited_; }

 private:
  std::set<std::string> seen_;
  uint64_t memory_bytes_ = 0;  // When it last counted as grown.
  bool awaited_ = true;
  Duration awaited_since_{};
  Duration last_change_{};
};

}  // namespace hkc::checkpoint
