#include "src/cuda/backends/mapped_memory.h"

#include <algorithm>
#include <span>

#include "src/base/settings/settings.h"

namespace hkc::cuda::direct {
namespace {

// The driver's handles are addresses or small numbers. These are neither.
constexpr unsigned kHandleBits = 48;
constexpr uint64_t kHandleTag = 0x686b;

bool is_same_place(const CUmemLocation& one, const CUmemLocation& other) {
  return one.type == other.type && one.id == other.id;
}

}  // namespace

class MappedMemory::Physical final : public Releasable {
 public:
  struct Mapping {
    uint64_t bytes = 0;
    uint64_t offset = 0;
    std::vector<CUmemAccessDesc> accesses;
    bool is_in_place = true;
  };

  Physical(Handle name, Handle real, uint64_t bytes, const CUmemAllocationProp& properties)
      : name(name), bytes(bytes), properties(properties), real_(real) {}
  ~Physical() override {
    if (real_) HKC_CU(cuMemRelease)(*real_);
  }

  void map(const std::set<CUdevice>& /*peers*/) override {
    if (Handle made = 0; !real_) {
      driver::check(HKC_CU(cuMemCreate)(&made, bytes, &properties, 0), "can't get device memory");
      real_ = made;
    }
    for (auto& [address, mapping] : mappings) {
      if (mapping.is_in_place) continue;
      driver::check(HKC_CU(cuMemMap)(address, mapping.bytes, mapping.offset, *real_, 0),
                    "can't map device memory");
      mapping.is_in_place = true;
      if (mapping.accesses.empty()) continue;
      driver::check(
          HKC_CU(cuMemSetAccess)(address, mapping.bytes, mapping.accesses.data(), mapping.accesses.size()),
          "can't set the access to device memory");
    }
  }

  void unmap() override {
    for (auto& [address, mapping] : mappings) {
      if (mapping.is_in_place)
        driver::check(HKC_CU(cuMemUnmap)(address, mapping.bytes), "can't unmap device memory");
      mapping.is_in_place = false;
    }
    if (real_) driver::check(HKC_CU(cuMemRelease)(*real_), "can't release device memory");
    real_.reset();
  }

  Handle real() const { return real_.value(); }

  // Where its own GPU can read and write all of it, if hkc is to save it.
  std::optional<CUdeviceptr> window() const {
    const auto lets_write = [&](const CUmemAccessDesc& access) {
      return is_same_place(access.location, properties.location) &&
             access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    };
    for (const auto& [address, mapping] : mappings) {
      if (!stays_with_driver && mapping.bytes == bytes && std::ranges::any_of(mapping.accesses, lets_write))
        return address;
    }
    return std::nullopt;
  }

  const Handle name;  // The app's.
  const uint64_t bytes;
  const CUmemAllocationProp properties;
  unsigned references = 1;
  bool stays_with_driver = false;
  std::map<CUdeviceptr, Mapping> mappings;

 private:
  std::optional<Handle> real_;
};

std::optional<CUresult> MappedMemory::serve(const driver::Call& call) {
  using driver::Id;
  if (call.get_or(arg::physical, 0) >> kHandleBits == kHandleTag) return use_handle(call);
  switch (call.id()) {
    case Id::k_cuMemCreate: return create(call);
    case Id::k_cuMemRetainAllocationHandle: return retain(call);
    case Id::k_cuMemUnmap: return unmap(call);
    case Id::k_cuMemSetAccess:
    case Id::k_cuPointerSetAttribute: break;
    default: return std::nullopt;
  }
  std::unique_lock lock(mutex_);
  const CUdeviceptr address = call[arg::address];
  const std::shared_ptr<Physical> first = mapped_at(address);
  if (call.is(Id::k_cuPointerSetAttribute)) {
    if (first) first->stays_with_driver = true;  // Its one attribute prepares for RDMA.
    return std::nullopt;
  }
  const auto next = mapped_.lower_bound(address);
  if (!first && (next == mapped_.end() || next->first - address >= call[arg::bytes])) return std::nullopt;
  lock.unlock();
  return set_access(call);
}

// The tiles of sparse arrays are mapped by other calls.
std::optional<CUresult> MappedMemory::create(const driver::Call& call) {
  const CUmemAllocationProp* properties = call[arg::physical_properties];
  if (settings().data_path != DataPath::direct || properties == nullptr ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || properties->allocFlags.usage != 0)
    return std::nullopt;
  if (const CUresult result = driver::forward(call)) return result;
  Handle& handle = *call[arg::physical_out];
  const std::lock_guard lock(mutex_);
  const Handle name = kHandleTag << kHandleBits | ++made_;
  referenced_.emplace(name, std::make_shared<Physical>(name, handle, call[arg::bytes], *properties));
  handle = name;
  return CUDA_SUCCESS;
}

// In each of these functions, `physical` outlives the lock, since its destructor calls the driver.
CUresult MappedMemory::use_handle(driver::Call call) {
  std::shared_ptr<Physical> physical;
  std::unique_lock lock(mutex_);
  const auto found = referenced_.find(call[arg::physical]);
  if (found == referenced_.end()) return CUDA_ERROR_INVALID_VALUE;
  physical = found->second;
  if (call.is(driver::Id::k_cuMemRelease)) {
    if (--physical->references == 0) referenced_.erase(found);
    return CUDA_SUCCESS;
  }
  lock.unlock();
  call.set(arg::physical, physical->real());
  if (const CUresult result = driver::forward(call)) return result;
  lock.lock();
  if (call.entry().kind == driver::Kind::refuse_ipc) physical->stays_with_driver = true;
  if (call.is(driver::Id::k_cuMemMap)) {
    physical->mappings[call[arg::address]] = {call[arg::bytes], call[arg::offset]};
    mapped_[call[arg::address]] = physical;
  }
  return CUDA_SUCCESS;
}

std::optional<CUresult> MappedMemory::retain(const driver::Call& call) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Physical> physical = mapped_at(call[arg::address]);
  if (!physical) return std::nullopt;
  if (call[arg::physical_out] == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (physical->references++ == 0) referenced_.emplace(physical->name, physical);
  *call[arg::physical_out] = physical->name;
  return CUDA_SUCCESS;
}

// The records go first: once the range is unmapped, another thread may map it.
std::optional<CUresult> MappedMemory::unmap(const driver::Call& call) {
  struct Taken {
    CUdeviceptr address;
    std::shared_ptr<Physical> physical;
    Physical::Mapping mapping;
  };
  std::vector<Taken> taken;
  std::unique_lock lock(mutex_);
  const CUdeviceptr start = call[arg::address];
  for (auto next = mapped_.lower_bound(start);
       next != mapped_.end() && next->first - start < call[arg::bytes];) {
    const auto& [address, physical] = *next;
    taken.push_back({address, physical, std::move(physical->mappings.extract(address).mapped())});
    next = mapped_.erase(next);
  }
  if (taken.empty()) return std::nullopt;
  lock.unlock();
  const CUresult result = driver::forward(call);
  if (result == CUDA_SUCCESS) return result;
  lock.lock();
  for (Taken& each : taken) {
    each.physical->mappings[each.address] = std::move(each.mapping);
    mapped_[each.address] = each.physical;
  }
  return result;
}

CUresult MappedMemory::set_access(const driver::Call& call) {
  if (const CUresult result = driver::forward(call)) return result;
  const CUdeviceptr start = call[arg::address];
  const CUdeviceptr end = start + call[arg::bytes];
  const std::lock_guard lock(mutex_);
  // A driver that lets a part of a mapping have an access of its own must also save it.
  if (const std::shared_ptr<Physical> first = mapped_at(start); first && !mapped_.contains(start))
    first->stays_with_driver = true;
  for (auto next = mapped_.lower_bound(start); next != mapped_.end() && next->first < end; ++next) {
    Physical::Mapping& mapping = next->second->mappings.at(next->first);
    if (next->first + mapping.bytes > end) next->second->stays_with_driver = true;
    for (const CUmemAccessDesc& access : std::span(call[arg::accesses], call[arg::access_count])) {
      std::erase_if(mapping.accesses,
                    [&](const CUmemAccessDesc& old) { return is_same_place(old.location, access.location); });
      if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) mapping.accesses.push_back(access);
    }
  }
  return CUDA_SUCCESS;
}

std::shared_ptr<MappedMemory::Physical> MappedMemory::mapped_at(CUdeviceptr address) const {
  const auto after = mapped_.upper_bound(address);
  if (after == mapped_.begin()) return nullptr;
  const auto& [start, physical] = *std::prev(after);
  return address - start < physical->mappings.at(start).bytes ? physical : nullptr;
}

bool MappedMemory::saves(CUdeviceptr address) const {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Physical> physical = mapped_at(address);
  return physical && physical->window();
}

std::vector<ContextMemory> MappedMemory::own_memory(const AnyContexts& contexts) const {
  const std::lock_guard lock(mutex_);
  std::vector<ContextMemory> all;
  for (const auto& [gpu, context] : contexts) {
    ContextMemory memory{context};
    for (const auto& [address, physical] : mapped_) {
      if (physical->properties.location.id != gpu || physical->window() != address) continue;
      memory.blocks.push_back(physical);
      memory.ranges.push_back({address, physical->bytes});
    }
    if (!memory.blocks.empty()) all.push_back(std::move(memory));
  }
  return all;
}

}  // namespace hkc::cuda::direct
