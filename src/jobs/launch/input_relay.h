// Stands between a pipe on a supervisor's standard input and its program, so that input can be read twice.
//
// Each start of the program gets a new pipe, which begins with all that the log still holds. An image has the
// program's position in it (src/sys/pipe_position.h), and hkc-restart reads up to there.
//
// Input that the program leaves unread belongs to the next command of the user's script. So at first the
// relay only passes on copies, a page at a time, and takes from the source what the program has read of them.
// Once the program has read a lot, the relay reads ahead, which is faster.
#pragma once

#include <poll.h>

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "src/jobs/launch/input_log.h"

namespace hkc::jobs {

// All of it fail()s on an error.
class InputRelay {
 public:
  // When the job's oldest checkpoint was asked for, in nanoseconds since the Unix epoch, if it has one.
  using OldestCheckpoint = std::function<std::optional<uint64_t>()>;

  // Null unless standard input is a pipe, and this system lets pipes have positions.
  static std::unique_ptr<InputRelay> make(InputLog log, OldestCheckpoint oldest);
  InputRelay(InputLog log, OldestCheckpoint oldest);

  bool has_had_input() const { return log_.end() != 0; }
  bool has_whole_input() const { return log_.begin() == 0; }

  // Before each start. Returns the program's standard input, which stays the relay's to close.
  int open();
  // What must happen before pump() has more to do.
  std::array<pollfd, 2> awaited() const;
  // Passes on what it can without waiting.
  void pump();
  // After the program has ended.
  void close();

 private:
  bool reads_ahead() const;
  uint64_t consumed() const;
  std::string take(size_t size);
  void take_consumed();
  std::string next_bytes();
  void trim();

  InputLog log_;  // It ends with the last byte that was taken from the source.
  const OldestCheckpoint oldest_;
  const uint64_t stream_;
  std::map<uint64_t, uint64_t> consumed_by_time_;

  // Of the current start.
  Fd read_end_;
  Fd write_end_;
  Fd position_holder_;
  uint64_t sent_ = 0;
  std::string pending_;  // What comes after `sent_`.
  bool source_ended_ = false;
};

}  // namespace hkc::jobs
