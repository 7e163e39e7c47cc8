#include "src/cuda/backends/pools.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "src/base/log.h"
#include "src/driver/gpus.h"

namespace hkc::cuda::direct {

// Its blocks belong to no context, and outlive them all.
struct Pools::Pool {
  struct Gauge {
    uint64_t now = 0;
    uint64_t highest = 0;

    void add(uint64_t bytes) { highest = std::max(highest, now += bytes); }
  };

  CUmemoryPool handle = nullptr;  // Null once the app has destroyed it.
  CUdevice gpu = 0;
  std::set<CUdevice> peers;
  uint64_t threshold = 0;
  Heap heap;
  uint64_t pieces = 0;  // Live or freed.
  uint64_t freed_pieces = 0;
  Gauge used;
  Gauge reserved;

  uint64_t bytes_to(Keep keep) const { return keep == Keep::threshold ? threshold : 0; }
};

CUresult Pools::forward(const driver::Call& call) {
  const PoolPointer pool = known(call.get_or(arg::pool, nullptr));
  if (const CUresult result = driver::forward(call)) return result;
  if (pool) return follow(call, *pool);
  const CUmemPoolProps* made = call.get_or(arg::pool_properties, nullptr);
  // Any other kind has properties that a Block lacks.
  if (made != nullptr && made->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
      made->handleTypes == CU_MEM_HANDLE_TYPE_NONE && made->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
      made->maxSize == 0 && made->usage == 0)
    add(*call[arg::pool_out], made->location.id);
  return CUDA_SUCCESS;
}

Pools::PoolPointer Pools::pool_for(std::optional<CUmemoryPool> handle, CUdevice gpu) {
  if (!handle && HKC_CU(cuDeviceGetMemPool)(&handle.emplace(), gpu) != CUDA_SUCCESS) return nullptr;
  if (PoolPointer pool = known(*handle)) return pool;
  CUmemoryPool usual = nullptr;
  const bool is_default = HKC_CU(cuDeviceGetDefaultMemPool)(&usual, gpu) == CUDA_SUCCESS && usual == *handle;
  return is_default ? add(usual, gpu) : nullptr;
}

Pools::PoolPointer Pools::known(CUmemoryPool handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(pools_, handle, &Pool::handle);
  return handle == nullptr || found == pools_.end() ? nullptr : *found;
}

// The app may have set up a default pool before its first allocation.
Pools::PoolPointer Pools::add(CUmemoryPool handle, CUdevice gpu) {
  const auto pool = std::make_shared<Pool>(Pool{handle, gpu});
  HKC_CU(cuMemPoolGetAttribute)(handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &pool->threshold);
  for (CUdevice peer = 0; peer < driver::gpu_count(); ++peer) {
    CUmemLocation place{};
    place.type = CU_MEM_LOCATION_TYPE_DEVICE;
    place.id = peer;
    CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    HKC_CU(cuMemPoolGetAccess)(&access, handle, &place);
    if (peer != gpu && access != CU_MEM_ACCESS_FLAGS_PROT_NONE) pool->peers.insert(peer);
  }
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(pools_, handle, &Pool::handle);
  return found != pools_.end() ? *found : pools_.emplace_back(pool);
}

// After the driver has taken the call for its own object.
CUresult Pools::follow(const driver::Call& call, Pool& pool) {
  std::unique_lock lock(mutex_);
  if (call.has(arg::pool_attribute)) return follow_attribute(call, pool), CUDA_SUCCESS;
  if (call.is(driver::Id::k_cuMemPoolDestroy)) {
    pool.handle = nullptr;
    pool.threshold = 0;
  }
  if (!call.has(arg::accesses)) {
    lock.unlock();
    return trim(pool, call.get_or(arg::bytes, 0)), CUDA_SUCCESS;
  }
  std::map<CUdevice, bool> changes;
  for (const CUmemAccessDesc& access : std::span(call[arg::accesses], call[arg::access_count])) {
    if (access.location.type == CU_MEM_LOCATION_TYPE_DEVICE && access.location.id != pool.gpu)
      changes[access.location.id] = access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
  }
  for (const auto& [peer, allowed] : changes) {
    pool.peers.erase(peer);
    if (allowed) pool.peers.insert(peer);
  }
  const Blocks blocks = pool.heap.blocks_of(nullptr);
  lock.unlock();
  const Status changed = attempt([&] {
    for (const auto& [peer, allowed] : changes) {
      for (const auto& block : blocks) block->allow(peer, allowed);
    }
  });
  return changed ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

void Pools::follow_attribute(const driver::Call& call, Pool& pool) {
  const bool sets = call.is(driver::Id::k_cuMemPoolSetAttribute);
  const auto change = [&](auto how) {
    uint64_t value = 0;
    std::memcpy(&value, call[arg::value_out], sizeof value);
    how(value);
    if (!sets) std::memcpy(call[arg::value_out], &value, sizeof value);
  };
  const auto current = [&](const Pool::Gauge& gauge) {
    change([&](uint64_t& value) { value += gauge.now; });
  };
  const auto highest = [&](Pool::Gauge& gauge) {
    if (sets) gauge.highest = gauge.now;
    change([&](uint64_t& value) { value += gauge.highest; });
  };
  switch (call[arg::pool_attribute]) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return change([&](const uint64_t& value) { pool.threshold = value; });
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return current(pool.used);
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return highest(pool.used);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return current(pool.reserved);
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return highest(pool.reserved);
    default: return;
  }
}

Pools::Offer Pools::offer_of(const Piece& piece) {
  return {piece.pool.get(), piece.fence.stream, piece.capacity, piece.number};
}

void Pools::make_live(Piece piece, uint64_t bytes) {
  piece.pool->used.add(bytes);
  piece.bytes = bytes;
  piece.number = ++last_number_;
  const CUdeviceptr address = piece.address;
  live_.emplace(address, std::move(piece));
}

// A piece is wasted by a quarter at most.
std::optional<Pools::Reused> Pools::reuse(const PoolPointer& pool, uint64_t bytes, const void* stream) {
  const uint64_t least = round_up(bytes, Heap::kAlignment);
  const std::lock_guard lock(mutex_);
  for (const void* owner : {stream, static_cast<const void*>(nullptr)}) {
    const auto offer = offers_.lower_bound({pool.get(), owner, least, 0});
    if (offer == offers_.end() || *offer > Offer{pool.get(), owner, least + least / 3, UINT64_MAX}) continue;
    Piece piece = std::move(freed_.extract(std::get<3>(*offer)).mapped());
    offers_.erase(offer);
    fenced_.erase(piece.number);
    --pool->freed_pieces;
    const Reused reused{piece.address, std::exchange(piece.fence, {})};
    make_live(std::move(piece), bytes);
    return reused;
  }
  return std::nullopt;
}

std::optional<CUdeviceptr> Pools::allocate(const PoolPointer& pool, uint64_t bytes) {
  const uint64_t capacity = round_up(bytes, Heap::kAlignment);
  std::shared_ptr<Block> block;  // It outlives the lock.
  std::unique_lock lock(mutex_);
  std::optional<CUdeviceptr> address = pool->heap.allocate(nullptr, capacity);
  // A thread that changes the access meanwhile does not find the block, so it is then made again.
  while (!address) {
    const std::set<CUdevice> peers = pool->peers;
    lock.unlock();
    const Status made = attempt([&] {
      block = std::make_shared<Block>(nullptr, pool->gpu, Heap::block_bytes_for(capacity));
      block->map(peers);
    });
    if (!made)
      return log_debug("no block for {} of a pool: {}", format_bytes(bytes), made.error().what), std::nullopt;
    lock.lock();
    if (peers != pool->peers) continue;
    address = pool->heap.allocate_in(block, capacity);
    pool->reserved.add(block->bytes());
  }
  ++pool->pieces;
  make_live({pool, *address, capacity}, bytes);
  return address;
}

bool Pools::free(CUdeviceptr address, const Fence& fence) {
  const std::lock_guard lock(mutex_);
  const auto taken = live_.extract(address);
  if (taken.empty()) return false;
  Piece& piece = taken.mapped();
  piece.pool->used.now -= piece.bytes;
  ++piece.pool->freed_pieces;
  piece.fence = fence;
  const uint64_t number = piece.number = ++last_number_;
  offers_.insert(offer_of(piece));
  if (fence.event != nullptr) fenced_.insert(number);
  freed_.emplace(number, std::move(piece));
  return true;
}

std::vector<std::pair<uint64_t, Pools::Fence>> Pools::open_fences() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<uint64_t, Fence>> fences;
  fences.reserve(fenced_.size());
  for (const uint64_t number : fenced_) fences.emplace_back(number, freed_.at(number).fence);
  return fences;
}

void Pools::pass(Piece& piece) {
  spare_events_[piece.fence.context].push_back(piece.fence.event);
  fenced_.erase(piece.number);
  offers_.erase(offer_of(piece));
  piece.fence = {};
  offers_.insert(offer_of(piece));
}

void Pools::passed(uint64_t number) {
  const std::lock_guard lock(mutex_);
  if (fenced_.contains(number)) pass(freed_.at(number));
}

CUevent Pools::take_spare_event(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::vector<CUevent>& spare = spare_events_[context];
  if (spare.empty()) return nullptr;
  CUevent event = spare.back();
  spare.pop_back();
  return event;
}

void Pools::add_spare_event(const Fence& fence) {
  const std::lock_guard lock(mutex_);
  spare_events_[fence.context].push_back(fence.event);
}

void Pools::context_ended(CUcontext context) {
  const std::lock_guard lock(mutex_);
  for (auto& [number, piece] : freed_) {
    if (piece.fence.context == context) pass(piece);
  }
  spare_events_.erase(context);
}

bool Pools::has_surplus(Keep keep) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pools_, [&](const PoolPointer& pool) {
    return pool->freed_pieces != 0 && pool->reserved.now > pool->bytes_to(keep);
  });
}

void Pools::trim(Keep keep) {
  std::vector<std::pair<PoolPointer, uint64_t>> limits;
  {
    const std::lock_guard lock(mutex_);
    for (const PoolPointer& pool : pools_) limits.emplace_back(pool, pool->bytes_to(keep));
  }
  for (const auto& [pool, bytes] : limits) trim(*pool, bytes);
}

void Pools::trim(Pool& pool, uint64_t keep) {
  Blocks unused;  // They end outside the mutex.
  const std::lock_guard lock(mutex_);
  const auto give_back = [&](Blocks blocks) {
    for (const auto& block : blocks) pool.reserved.now -= block->bytes();
    std::ranges::move(blocks, back_inserter(unused));
  };
  auto offer = offers_.lower_bound({&pool, nullptr, 0, 0});
  while (offer != offers_.end() && *offer <= Offer{&pool, nullptr, UINT64_MAX, UINT64_MAX} &&
         pool.reserved.now > keep) {
    const CUdeviceptr address = freed_.extract(std::get<3>(*offer)).mapped().address;
    offer = offers_.erase(offer);
    --pool.pieces;
    --pool.freed_pieces;
    give_back(pool.heap.reclaim(pool.heap.retire(address).value()));
  }
  if (pool.pieces == 0 && pool.reserved.now > keep) give_back(pool.heap.forget(nullptr));
  std::erase_if(pools_,
                [](const PoolPointer& each) { return each->handle == nullptr && each->reserved.now == 0; });
}

bool Pools::contains(CUdeviceptr address) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pools_, [&](const PoolPointer& pool) { return pool->heap.contains(address); });
}

std::optional<Heap::Allocation> Pools::find(CUdeviceptr address) const {
  const std::lock_guard lock(mutex_);
  const auto after = live_.upper_bound(address);
  if (after == live_.begin()) return std::nullopt;
  const Piece& piece = std::prev(after)->second;
  if (address - piece.address >= piece.bytes) return std::nullopt;
  return Heap::Allocation{piece.address, piece.bytes, nullptr, piece.number, piece.pool->handle};
}

// A freed piece is saved as long as a frozen kernel may still use it.
std::vector<ContextMemory> Pools::own_memory(const AnyContexts& contexts) const {
  const std::lock_guard lock(mutex_);
  std::set<CUdeviceptr> unused;
  for (const auto& [number, piece] : freed_) {
    if (piece.fence.event == nullptr) unused.insert(piece.address);
  }
  std::vector<ContextMemory> all;
  for (const PoolPointer& pool : pools_) {
    if (!contexts.contains(pool->gpu)) continue;
    const Blocks blocks = pool->heap.blocks_of(nullptr);
    all.push_back({contexts.at(pool->gpu),
                   pool->peers,
                   {blocks.begin(), blocks.end()},
                   pool->heap.ranges_of(nullptr, unused)});
  }
  return all;
}

}  // namespace hkc::cuda::direct
