// Gives a pipe a position, as a file has, so that a supervisor can replay a program's input from there.
//
// The writer publishes how much it has written, and the reader takes off what is still unread. They share
// nothing but the pipe, and may be in different namespaces, so the numbers are the ends of record locks on
// it.
#pragma once

#include <cstdint>
#include <optional>

namespace hkc::sys {

struct PipePosition {
  uint64_t stream = 0;  // Tells one supervisor's input from another's. From 1 to kLastStream.
  uint64_t offset = 0;
};

// A launcher such as mpirun reads ahead of its ranks, and starts its input anew at each restart. So a rank
// has no position. `hkc run` sets this for such ranks: to 1 if the job has had input, and to 0 if it can't
// tell.
inline constexpr const char* kForwardedInputVariable = "_HKC_FORWARDED_INPUT";

inline constexpr uint64_t kLastStream = 1ULL << 61;

// The position of the next byte that will be read from `fd`. Nothing if its writer publishes none.
std::optional<PipePosition> read_position(int fd);

// Says that the next byte to be written has this position, for as long as `holder` is open. That is a read
// end which nobody shares. The offset may only grow. False if this system can't lock pipes.
bool publish_position(int holder, PipePosition written);

// Keeps read_position() waiting, from before a write until its position is published.
class PipeWriteLock {
 public:
  explicit PipeWriteLock(int write_end);
  PipeWriteLock(const PipeWriteLock&) = delete;
  PipeWriteLock& operator=(const PipeWriteLock&) = delete;
  ~PipeWriteLock();

 private:
  int fd_;
};

}  // namespace hkc::sys
