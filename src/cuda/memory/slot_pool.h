// The pinned memory that a stop saves CTAs into. Each CTA takes a slot, and the slots follow each other.
#pragma once

#include <memory>
#include <vector>

#include "src/cuda/memory/pinned.h"

namespace hkc::cuda {

class SlotPool;

// One saved CTA. Its pool is not written to again while this lives.
class Slot {
 public:
  uint64_t device_address() const { return address_; }

 private:
  friend SlotPool;
  struct Release {
    std::shared_ptr<SlotPool> keeps_pool;
    void operator()(SlotPool* pool) const;
  };

  Slot(const std::shared_ptr<SlotPool>& pool, uint64_t address);

  std::unique_ptr<SlotPool, Release> pool_;
  uint64_t address_;
};

struct SavedCta {
  uint64_t cta = 0;  // Its id in the launch that saved it.
  Slot slot;
};

class SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  explicit SlotPool(std::shared_ptr<const Pinned> memory) : memory_(std::move(memory)) {}

  const Pinned& memory() const { return *memory_; }
  size_t live_slots() const { return live_slots_; }

  // The slots that the launches with this Control have written.
  std::vector<SavedCta> slots_of(uint64_t control);
  // Whether the first `bytes` have a slot that can't be found yet, since a header before it is still empty.
  bool has_gap_before(uint64_t bytes) const;
  // Makes it all zeros again. No slot may be alive.
  void clear();

 private:
  friend Slot;

  template <class Visit>
  uint64_t walk(Visit visit) const;
  uint64_t end_of_slots() const;

  std::shared_ptr<const Pinned> memory_;
  size_t live_slots_ = 0;
};

}  // namespace hkc::cuda
