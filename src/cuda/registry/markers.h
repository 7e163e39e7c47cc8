// The events of ours in one stream. Each tells when the stream has got to a position.
#pragma once

#include <deque>

#include "src/cuda/registry/context.h"

namespace hkc::cuda {

struct Marker {
  CUevent event = nullptr;
  Position position;
  Clock::time_point not_before;  // It had not been reached by then.
};

class Markers {
 public:
  explicit Markers(Context& context) : context_(context) {}
  Markers(const Markers&) = delete;
  Markers& operator=(const Markers&) = delete;
  ~Markers() { drop_first(size()); }

  size_t size() const { return list_.size(); }
  // Oldest first.
  Marker& operator[](size_t index) { return list_[index]; }
  bool ends_at(uint64_t op) const { return !list_.empty() && list_.back().position.ops == op; }

  // Short launches share a marker. One is due after so many of them, or after so much of their time.
  void note_launch(Clock::duration expected) { unmarked_time_ += expected; }
  bool is_due(uint64_t seq) const;
  void note_marking(uint64_t seq);
  void note_idle() { unmarked_time_ = {}; }

  void add(const Marker& marker);
  void drop_first(size_t count);
  // Does nothing while they are being read.
  void drop_through(Position position);
  // Threads that use the events without the lock.
  UseCount& readers() { return readers_; }

 private:
  Context& context_;
  std::deque<Marker> list_;
  UseCount readers_;
  uint64_t marked_seq_ = 0;
  Clock::duration unmarked_time_{0};
};

}  // namespace hkc::cuda
