// The part of the queue's rules that spans all streams: the tickets, the order of the held uses of each event
// and graph, and how far the rules have been waived.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "src/cuda/queue/work.h"

namespace hkc::cuda {

class WorkOrder {
 public:
  // The ticket that new work would get.
  Ticket next_ticket() const { return next_ticket_; }
  Ticket take_ticket() { return next_ticket_++; }

  // Holding is a choice, and is given up where it could deadlock the app. Work that is forced goes to the
  // driver even behind a long launch, which then can't be frozen.
  void force_through(Ticket ticket) { forced_through_ = std::max(forced_through_, ticket); }
  bool is_forced(Ticket ticket) const { return ticket <= forced_through_; }
  // Launches up to `ticket` are no longer held for the sake of pacing.h.
  void stop_pacing_through(Ticket ticket) { unpaced_through_ = std::max(unpaced_through_, ticket); }
  bool is_paced(Ticket ticket) const { return ticket > unpaced_through_ && !is_forced(ticket); }

  size_t held_count() const { return held_count_; }
  bool has_held_uses() const { return !held_uses_.empty(); }
  bool has_held_use_before(const void* object, Ticket ticket) const;
  // The newest record of `event`, if it is still held.
  std::optional<Ticket> held_record(const void* event) const;

  // If `object` has held uses, keeps the app's call to destroy it until they have gone, and returns true.
  bool put_off_destroy(const void* object, const driver::Call& destroy);
  std::vector<driver::Call> take_due_destroys() { return std::exchange(due_destroys_, {}); }

  // For StreamQueue, as work enters and leaves its held list.
  void note_held(const HeldWork& work);
  void note_released(const HeldWork& work);

 private:
  struct Uses {
    std::deque<Ticket> tickets;
    Ticket last_record = 0;
    std::optional<driver::Call> destroy;
  };

  Ticket next_ticket_ = 1;
  Ticket forced_through_ = 0;
  Ticket unpaced_through_ = 0;
  size_t held_count_ = 0;
  std::unordered_map<const void*, Uses> held_uses_;
  std::vector<driver::Call> due_destroys_;
};

}  // namespace hkc::cuda
