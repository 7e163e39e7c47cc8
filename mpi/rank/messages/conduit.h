// The rank's end of the wire. It delivers each record once and in order, across checkpoints and restarts, and
// nothing above it ever learns of those.
#pragma once

#include <chrono>
#include <string_view>

#include "mpi/wire.h"

namespace hkc::mpi {

class Conduit {
 public:
  // Starts the proxy, and joins the job. There is one, for good.
  Conduit();

  int rank() const { return static_cast<int>(joining_.rank); }
  int size() const { return static_cast<int>(joining_.size); }
  Wire& wire() { return *wire_; }

  // One record, of both parts. If there is no room, news will come once there is more.
  bool write(int32_t peer, std::string_view heading, std::string_view data);
  // After a series of writes.
  void wake_proxy() { wire_->bell.ring(); }

  // Calls `take` with each record that has come.
  template <class Take>
  void read(const Take& take) {
    Ring& ring = wire_->inbound;
    for (const uint64_t end = ring.written.load(std::memory_order_acquire); read_ != end;) {
      Record& record = *ring.at(read_);
      if (record.peer != Record::kGap) take(record.peer, std::string_view(record.data(), record.size));
      ring.freed.store(read_ += Record::footprint(record.size), std::memory_order_release);
    }
  }

  // The app has polled in vain, so the proxy should look for packets.
  void give_way();
  // The app may be about to compute. A proxy on the same core first gets to send what has been written, which
  // would otherwise stay here, with its receiver waiting, until the scheduler steps in.
  void hand_over();

  // One thread's wait for news.
  class Waiting {
   public:
    explicit Waiting(Conduit& conduit) : wire_(*conduit.wire_) {}
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() {
      if (counted_) --wire_.waiters;
    }

    // Call it before looking for what is awaited.
    void note_news() { news_ = wire_.news; }
    // Until there has been more since. May return early.
    void pause();

   private:
    Wire& wire_;
    uint32_t news_ = 0;
    bool counted_ = false;
  };

 private:
  void clear();

  Wire* wire_ = nullptr;
  ranks::Joining joining_;
  RingWriter writer_;
  std::atomic<bool> writing_{false};  // Keeps clear() and write() apart.
  uint64_t read_ = 0;
};

}  // namespace hkc::mpi
