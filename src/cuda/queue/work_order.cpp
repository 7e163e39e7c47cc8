#include "src/cuda/queue/work_order.h"

namespace hkc::cuda {

bool WorkOrder::has_held_use_before(const void* object, Ticket ticket) const {
  const auto uses = held_uses_.find(object);
  return uses != held_uses_.end() && uses->second.tickets.front() < ticket;
}

std::optional<Ticket> WorkOrder::held_record(const void* event) const {
  const auto uses = held_uses_.find(event);
  if (uses == held_uses_.end() || uses->second.last_record < uses->second.tickets.front())
    return std::nullopt;
  return uses->second.last_record;
}

bool WorkOrder::put_off_destroy(const void* object, const driver::Call& destroy) {
  const auto uses = held_uses_.find(object);
  if (uses != held_uses_.end()) uses->second.destroy = destroy;
  return uses != held_uses_.end();
}

void WorkOrder::note_held(const HeldWork& work) {
  ++held_count_;
  if (work.object == nullptr) return;
  Uses& uses = held_uses_[work.object];
  uses.tickets.push_back(work.ticket);
  if (work.opaque && work.opaque->records_event) uses.last_record = work.ticket;
}

void WorkOrder::note_released(const HeldWork& work) {
  --held_count_;
  if (work.object == nullptr) return;
  Uses& uses = held_uses_.at(work.object);
  // It is the first, unless its stream is being dropped.
  uses.tickets.erase(std::ranges::find(uses.tickets, work.ticket));
  if (!uses.tickets.empty()) return;
  if (uses.destroy) due_destroys_.push_back(*uses.destroy);
  held_uses_.erase(work.object);
}

}  // namespace hkc::cuda
