#include "src/voting/device/evidence.h"

#include <algorithm>

#include "src/cuda/own_calls.h"
#include "src/cuda/registry/device_lock.h"
#include "src/driver/gpus.h"

namespace hkc::voting {
namespace {

Finding finding_for(const Place& place) {
  return {place.number, place.address, place.bytes, static_cast<uint32_t>(place.gpu)};
}

Fingerprint fingerprint_on_host(const Layout& layout, const Place& place) {
  return layout.fingerprint({reinterpret_cast<const std::byte*>(place.address), place.bytes}, 0);
}

Fingerprint fingerprint_on_device(const Layout& layout, const Place& place, std::span<std::byte> buffer) {
  Fingerprint sum;
  for (uint64_t done = 0; done < place.bytes; done += buffer.size()) {
    const std::span<std::byte> piece = buffer.first(std::min<uint64_t>(buffer.size(), place.bytes - done));
    const CUresult result = cuda::call_in(place.context, [&] {
      return HKC_CU(cuMemcpyDtoH_v2)(piece.data(), place.address + done, piece.size());
    });
    // A mapping that has yet to be given any access.
    if (result == CUDA_ERROR_INVALID_VALUE) continue;
    if (result != CUDA_SUCCESS) {
      fail({"device memory can't be read: " + driver::result_name(result), "",
            cuda::is_sticky(result) ? EIO : 0});
    }
    sum += layout.fingerprint(piece, done);
  }
  return sum;
}

// Null if its GPU has none left.
CUcontext context_for(const cuda::Registry& registry, const cuda::Allocation& allocation) {
  if (allocation.context != nullptr) return allocation.context;
  for (const auto& context : registry.contexts()) {
    if (context->gpu() == allocation.gpu) return context->handle();
  }
  return nullptr;
}

}  // namespace

void Evidence::enter_stretch(const std::string& base) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(base_, base) != base) copies_.clear();
  is_in_stretch_ = !base.empty();
}

uint64_t Evidence::next_number(bool is_pinned) {
  if (!is_pinned) return ++device_allocations_;
  has_pinned_memory_ = true;
  return kPinnedNumber | ++pinned_allocations_;
}

void Evidence::note_allocation(CUdeviceptr address, bool is_pinned) {
  const std::lock_guard lock(mutex_);
  numbers_[address] = next_number(is_pinned);
  layout_.reset();
}

void Evidence::note_variable(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  if (!numbers_.contains(address)) numbers_[address] = next_number(false);
  layout_.reset();
}

void Evidence::forget_layout() {
  const std::lock_guard lock(mutex_);
  layout_.reset();
}

// What was allocated before voting began gets its number here. It has one address in all runs.
std::shared_ptr<const Layout> Evidence::layout() {
  const cuda::DeviceLock device;
  const std::lock_guard lock(mutex_);
  if (layout_) return layout_;
  const std::map<CUdeviceptr, cuda::Allocation>& all = device.allocations().all();
  std::erase_if(numbers_, [&](const auto& each) { return !all.contains(each.first); });
  std::vector<Place> places;
  places.reserve(all.size());
  for (const auto& [address, each] : all) {
    uint64_t& number = numbers_[address];
    if (number == 0) number = next_number(!each.on_device());
    places.push_back({number, address, each.bytes, each.gpu, context_for(device.registry(), each)});
  }
  return layout_ = std::make_shared<Layout>(std::move(places));
}

// A program may allocate anew for each copy, so late ones are lumped together.
void Evidence::add_copy(const Place* source, const Fingerprint& fingerprint) {
  constexpr size_t kMostSources = 1 << 16;
  const std::lock_guard lock(mutex_);
  const bool is_named =
      source != nullptr && (copies_.size() < kMostSources || copies_.contains(source->number));
  const Finding first = is_named ? finding_for(*source) : Finding{};
  copies_.try_emplace(first.number, first).first->second.fingerprint += fingerprint;
}

void Evidence::note_mapped(const Place& place) {
  const std::lock_guard lock(mutex_);
  mapped_.insert(place.number);
}

bool Evidence::is_mapped(const Place& place) const {
  const std::lock_guard lock(mutex_);
  return mapped_.contains(place.number);
}

bool Evidence::has_mapped() const {
  const std::lock_guard lock(mutex_);
  return !mapped_.empty();
}

void Evidence::collect_mapped(std::optional<CUdeviceptr> address) {
  if (!is_in_stretch_ || !has_mapped()) return;
  const std::shared_ptr<const Layout> now = layout();
  for (const Place& place : now->places()) {
    if (address.value_or(place.address) == place.address && is_mapped(place))
      add_copy(&place, fingerprint_on_host(*now, place));
  }
}

void Evidence::learn_gpus() {
  if (knows_gpus_) return;
  cuda::DeviceLock device;
  device.pass_gate();
  if (device.registry().contexts().empty()) return;
  std::vector<SeenGpu> gpus = device.in_driver([] {
    std::vector<SeenGpu> all;
    for (CUdevice gpu = 0; gpu < driver::gpu_count(); ++gpu) {
      size_t bytes = 0;
      HKC_CU(cuDeviceTotalMem_v2)(&bytes, gpu);
      all.push_back({driver::gpu_uuid(gpu), bytes});
    }
    return all;
  });
  for (const auto& context : device.registry().contexts()) gpus.at(context->gpu()).is_used = true;
  const std::lock_guard lock(mutex_);
  gpus_ = std::move(gpus);
  knows_gpus_ = true;
}

Ballot Evidence::ballot() const {
  const std::lock_guard lock(mutex_);
  Ballot ballot{.gpus = gpus_};
  for (const auto& [number, finding] : copies_) ballot.copies.push_back(finding);
  return ballot;
}

std::vector<Finding> Evidence::read_memory() {
  constexpr size_t kPieceBytes = 4 << 20;
  forget_layout();
  const std::shared_ptr<const Layout> now = layout();
  std::vector<std::byte> buffer(kPieceBytes);
  std::vector<Finding> findings;
  for (const Place& place : now->places()) {
    if (place.is_pinned() ? !is_mapped(place) : place.context == nullptr) continue;
    findings.emplace_back(finding_for(place)).fingerprint =
        place.is_pinned() ? fingerprint_on_host(*now, place) : fingerprint_on_device(*now, place, buffer);
  }
  std::ranges::sort(findings, {}, &Finding::number);
  return findings;
}

}  // namespace hkc::voting
