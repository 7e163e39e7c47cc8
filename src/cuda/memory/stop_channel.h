// The host's end of ptx-inject/abi.h: how one stream's variants are told to stop, and what to resume.
//
// A channel is a Control on the device, and a mailbox, a work list and some arrays in pinned memory. It
// outlives its stream, and the numbers that it gives to launches go on rising. So a stop that is meant for
// its next stream can't reach the launches of the last.
#pragma once

#include <array>
#include <optional>

#include "ptx-inject/abi.h"
#include "src/cuda/memory/cta_arrays.h"
#include "src/cuda/memory/pools.h"

namespace hkc::cuda {

class StopChannel {
 public:
  // The part in pinned memory.
  struct Shared {
    ptx::abi::Mailbox mailbox;
    ptx::abi::WorkList work;
    ptx::abi::Control initial;  // What the Control is reset to after a stop.
    ptx::abi::Control seen;     // What it was before that.
    uint64_t pool_count = 0;    // Read back at the same time.
  };

  // All that the copies to and from the device need. They are made without the lock.
  struct Ends {
    Shared* host = nullptr;
    uint64_t control = 0;
  };

  // Lays a Shared out in `memory`, which has bytes() and comes with arrays for a small launch. Returns what
  // the Control has to hold at first. `counter` is that of any pair of pools.
  static uint64_t bytes();
  static ptx::abi::Control lay_out(const Pinned& memory, uint64_t counter);
  StopChannel(const Pinned& memory, uint64_t control);

  const Ends& ends() const { return ends_; }
  const CtaArrays& arrays() const { return arrays_; }
  void set_arrays(CtaArrays arrays) { arrays_ = std::move(arrays); }

  // From now on it serves a stream whose next launch has this seq.
  void attach(uint64_t next_seq) { seq_base_ = next_seq - next_number_; }
  // Whether its 32-bit numbers are running out.
  bool is_worn_out(uint64_t next_seq) const;
  // The `seq` argument for the variant of the stream's launch `seq`.
  uint32_t take_number(uint64_t seq);
  void write_work_list(const Remainder& left, const std::array<uint32_t, 3>& grid, bool on_original_grid);

  // Asks launches from `seq` on to stop, and to save into the pool that `pools` has opened.
  void publish_stop(uint64_t seq, PoolPair& pools, bool has_room_for_all);
  // Takes the stop out of the mailbox, once the stream has come to rest.
  void withdraw_stop();
  // If the copy of the stop to the Control has yet to land, the channel must never be used again.
  void set_stop_in_transit(bool in_transit) { stop_in_transit_ = in_transit; }
  bool has_stop_in_transit() const { return stop_in_transit_; }
  bool saves_into_same_pools(const StopChannel& other) const { return stop_pools_ == other.stop_pools_; }

  // The rest is for after the Control has been read back. The launch that stopped, if one did.
  std::optional<uint64_t> stopped_seq() const;
  // Whether some of its slots are behind one that another stream is still writing.
  bool has_hidden_slots() const;
  std::vector<SavedCta> take_slots();
  // A byte for each CTA of the launch that stopped.
  std::byte* declined() const { return stop_arrays_.declined().host; }
  void end_stop() { stop_arrays_ = {}; }

 private:
  Ends ends_;
  CtaArrays arrays_;
  uint64_t seq_base_ = 0;  // A launch's number is its seq less this.
  uint32_t next_number_ = 1;

  // What the mailbox names. The stream may have got other arrays and pools since.
  CtaArrays stop_arrays_;
  PoolPair* stop_pools_ = nullptr;
  bool stop_in_transit_ = false;
};

}  // namespace hkc::cuda
