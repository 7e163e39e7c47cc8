#include "src/cuda/memory/slot_pool.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "ptx-inject/abi.h"

namespace hkc::cuda {

Slot::Slot(const std::shared_ptr<SlotPool>& pool, uint64_t address)
    : pool_(pool.get(), Release{pool}), address_(address) {
  ++pool->live_slots_;
}

void Slot::Release::operator()(SlotPool* pool) const { --pool->live_slots_; }

// Visits each slot, and returns where they end: at the first header that has not been written.
template <class Visit>
uint64_t SlotPool::walk(Visit visit) const {
  uint64_t offset = 0;
  while (offset + sizeof(ptx::abi::SlotHeader) <= memory_->bytes) {
    const auto& header = *reinterpret_cast<const ptx::abi::SlotHeader*>(memory_->host + offset);
    const uint64_t bytes = __atomic_load_n(&header.bytes, __ATOMIC_ACQUIRE);
    if (bytes == 0 || bytes > memory_->bytes - offset) break;
    visit(header, offset);
    offset += bytes;
  }
  return offset;
}

uint64_t SlotPool::end_of_slots() const {
  return walk([](const ptx::abi::SlotHeader&, uint64_t) {});
}

std::vector<SavedCta> SlotPool::slots_of(uint64_t control) {
  std::vector<SavedCta> saved;
  walk([&](const ptx::abi::SlotHeader& header, uint64_t offset) {
    if (header.control == control)
      saved.push_back({header.cta, Slot(shared_from_this(), memory_->device + offset)});
  });
  return saved;
}

bool SlotPool::has_gap_before(uint64_t bytes) const {
  const uint64_t end = end_of_slots();
  return end < bytes && std::any_of(
                            memory_->host + end, memory_->host + std::min(bytes, memory_->bytes),
                            [](std::byte byte) { return byte != std::byte{0}; });
}

void SlotPool::clear() {
  assert(live_slots_ == 0);
  std::memset(memory_->host, 0, end_of_slots());
}

}  // namespace hkc::cuda
