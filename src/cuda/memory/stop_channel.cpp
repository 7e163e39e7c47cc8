#include "src/cuda/memory/stop_channel.h"

#include <algorithm>
#include <cstring>

namespace hkc::cuda {
namespace {

constexpr uint64_t kFirstCtas = 128;
// Leaves numbers for all that is held or replayed before the next launch asks.
constexpr uint64_t kLastNumber = ptx::abi::kNever - (1 << 24);

}  // namespace

uint64_t StopChannel::bytes() { return sizeof(Shared) + CtaArrays::bytes_for(kFirstCtas); }

ptx::abi::Control StopChannel::lay_out(const Pinned& memory, uint64_t counter) {
  auto* shared = new (memory.host) Shared;
  shared->initial.mailbox = memory.device + offsetof(Shared, mailbox);
  shared->initial.work = memory.device + offsetof(Shared, work);
  shared->initial.dummy_pool_used = shared->mailbox.pool_used = counter;
  return shared->initial;
}

StopChannel::StopChannel(const Pinned& memory, uint64_t control)
    : ends_{reinterpret_cast<Shared*>(memory.host), control},
      arrays_(std::make_shared<Pinned>(memory.part(sizeof(Shared), CtaArrays::bytes_for(kFirstCtas))),
              kFirstCtas) {}

bool StopChannel::is_worn_out(uint64_t next_seq) const { return next_seq - seq_base_ > kLastNumber; }

uint32_t StopChannel::take_number(uint64_t seq) {
  const auto number = static_cast<uint32_t>(seq - seq_base_);
  next_number_ = number + 1;
  return number;
}

void StopChannel::write_work_list(const Remainder& left, const std::array<uint32_t, 3>& grid,
                                  bool on_original_grid) {
  auto* list = reinterpret_cast<uint32_t*>(arrays_.list().host);
  if (on_original_grid) {
    std::fill_n(list, uint64_t{grid[0]} * grid[1] * grid[2], ptx::abi::kNever);
    for (uint32_t item = 0; item < left.ctas.size(); ++item) list[left.ctas[item]] = item;
  } else {
    std::ranges::copy(left.ctas, list);
  }
  std::ranges::transform(left.slots, reinterpret_cast<uint64_t*>(arrays_.slots().host),
                         &Slot::device_address);
  std::memset(arrays_.started().host, 0, left.must_start);

  ptx::abi::WorkList& work = ends_.host->work;
  std::ranges::copy(grid, work.grid);
  work.saved = left.slots.size();
  work.ctas = arrays_.list().device;
  work.slots = arrays_.slots().device;
  work.must_start = left.must_start;
  work.started = arrays_.started().device;
}

void StopChannel::publish_stop(uint64_t seq, PoolPair& pools, bool has_room_for_all) {
  stop_pools_ = &pools;
  stop_arrays_ = arrays_;
  const SlotPool* pool = pools.opened();
  ptx::abi::Mailbox& mailbox = ends_.host->mailbox;
  mailbox.declined = arrays_.declined().device;
  // The counter is never reset, so the pool is placed where the next slot comes out as its first.
  mailbox.pool = pool != nullptr ? pool->memory().device - pools.count() : 0;
  mailbox.pool_bytes = pool != nullptr ? pool->memory().bytes + pools.count() : 0;
  mailbox.pool_used = pools.counter();
  mailbox.has_room_for_all = has_room_for_all;
  __atomic_store_n(&mailbox.stop_seq, static_cast<uint32_t>(seq - seq_base_), __ATOMIC_SEQ_CST);
}

void StopChannel::withdraw_stop() {
  __atomic_store_n(&ends_.host->mailbox.stop_seq, ptx::abi::kNever, __ATOMIC_SEQ_CST);
}

std::optional<uint64_t> StopChannel::stopped_seq() const {
  const uint32_t skip_from = ends_.host->seen.skip_from;
  return skip_from == ptx::abi::kNever ? std::nullopt : std::optional(seq_base_ + skip_from - 1);
}

// The stream's own slots were all taken before it read the counter.
bool StopChannel::has_hidden_slots() const {
  const SlotPool* pool = stop_pools_->opened();
  const Shared& shared = *ends_.host;
  return pool != nullptr &&
         pool->has_gap_before(shared.pool_count - (pool->memory().device - shared.mailbox.pool));
}

std::vector<SavedCta> StopChannel::take_slots() {
  stop_pools_->note_count(ends_.host->pool_count);
  SlotPool* pool = stop_pools_->opened();
  return pool != nullptr ? pool->slots_of(ends_.control) : std::vector<SavedCta>();
}

}  // namespace hkc::cuda
