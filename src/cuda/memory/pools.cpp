#include "src/cuda/memory/pools.h"

#include <algorithm>

namespace hkc::cuda {
namespace {

bool is_empty(const std::shared_ptr<SlotPool>& pool) { return pool && pool->live_slots() == 0; }

}  // namespace

uint64_t PoolPair::size_to_grow_to(uint64_t wanted, uint64_t limit) const {
  if (std::min(wanted, limit) <= size()) return 0;
  // At least half as much again, so that the pools that wait to be freed add up to little.
  return std::min(std::max(wanted, size() * 3 / 2), limit);
}

void PoolPair::replace(std::shared_ptr<const Pinned> first, std::shared_ptr<const Pinned> second) {
  pools_ = {std::make_shared<SlotPool>(std::move(first)), std::make_shared<SlotPool>(std::move(second))};
}

void PoolPair::replace_one(std::shared_ptr<const Pinned> memory) {
  pools_[0] = std::make_shared<SlotPool>(std::move(memory));
}

bool PoolPair::is_used_up() const { return size() > 0 && std::ranges::none_of(pools_, is_empty); }

void PoolPair::open() {
  const auto* const empty = std::ranges::find_if(pools_, is_empty);
  opened_ = empty != pools_.end() ? *empty : nullptr;
  if (opened_) opened_->clear();
}

void PoolPair::close() {
  opened_ = nullptr;
  for (const std::shared_ptr<SlotPool>& pool : pools_) {
    if (is_empty(pool)) pool->clear();
  }
}

Pools::Lease Pools::lease() {
  const auto free = std::ranges::find(private_, false, &Private::leased);
  if (free == private_.end()) return nullptr;
  free->leased = true;
  return Lease(&*free);
}

PoolClaim::~PoolClaim() {
  if (!lease_) pools_.shared_demand_ -= bytes_;
}

bool PoolClaim::covers(uint64_t bytes, bool needs_all) const {
  return bytes <= bytes_ && (!needs_all || (lease_ && bytes <= lease_->pair.size()));
}

uint64_t PoolClaim::private_limit() const {
  uint64_t left = Pools::kLimit;
  for (const Pools::Private& other : pools_.private_) {
    if (other.leased && &other != lease_.get()) left -= std::min(left, other.pair.size());
  }
  return left;
}

uint64_t PoolClaim::size_to_grow_to(uint64_t bytes) const {
  if (lease_) return lease_->pair.size_to_grow_to(bytes, private_limit());
  // Kernels of several streams share the GPU, so together they need little more than the largest does.
  const uint64_t sum = pools_.shared_demand_ - bytes_ + bytes;
  const uint64_t enough = std::max<uint64_t>(2 * std::max(pools_.largest_demand_, bytes), 64 << 20);
  return pools_.shared_.size_to_grow_to(std::min(sum, enough), Pools::kLimit);
}

void PoolClaim::raise_to(uint64_t bytes) {
  if (bytes <= bytes_) return;
  if (!lease_) {
    pools_.shared_demand_ += bytes - bytes_;
    pools_.largest_demand_ = std::max(pools_.largest_demand_, bytes);
  }
  bytes_ = bytes;
}

void PoolClaim::make_private(Pools::Lease lease) {
  pools_.shared_demand_ -= bytes_;
  lease_ = std::move(lease);
}

}  // namespace hkc::cuda
