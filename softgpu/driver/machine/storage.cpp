#include "softgpu/driver/machine/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "softgpu/driver/core/controls.h"

namespace softgpu::driver {
namespace {

// Junk all through a large allocation would cost the host memory that an untouched one does not.
constexpr uint64_t kPoisonedBytes = 256 << 10;
constexpr int kPoison = 0xd5;
constexpr uint64_t kLargestMapping = uint64_t{1} << 46;

std::set<Storage*>& all_storage() { return immortal<std::set<Storage*>>(); }

// Leaves zero pages untouched, and gives the source back to the system as it goes.
void move_pages(const Pages& from, const Pages& to) {
  static const std::byte zeros[kPageBytes] = {};
  constexpr uint64_t kStride = 16 << 20;
  for (uint64_t start = 0; start < from.size(); start += kStride) {
    const uint64_t end = std::min(start + kStride, from.size());
    for (uint64_t at = start; at < end; at += kPageBytes) {
      const std::byte* page = from.bytes() + at;
      if (std::memcmp(page, zeros, kPageBytes) != 0) std::memcpy(to.bytes() + at, page, kPageBytes);
    }
    advise_whole_pages(from.bytes() + start, end - start, MADV_DONTNEED);
  }
}

}  // namespace

Pages::Pages(Kind kind, uint64_t size, uint64_t alignment, uint64_t hint) {
  require(size <= kLargestMapping && alignment <= kLargestMapping, CUDA_ERROR_OUT_OF_MEMORY);
  size = round_up(size, kPageBytes);
  const uint64_t slack = alignment > kPageBytes ? alignment : 0;
  const int protection = kind == Kind::kReserved ? PROT_NONE : PROT_READ | PROT_WRITE;
  const int flags = MAP_ANONYMOUS | (kind == Kind::kShared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE);
  auto* start =
      static_cast<std::byte*>(mmap(reinterpret_cast<void*>(hint), size + slack, protection, flags, -1, 0));
  require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);

  const uint64_t lead = slack == 0 ? 0 : -reinterpret_cast<uint64_t>(start) % alignment;
  bytes_ = start + lead;
  size_ = size;
  if (lead != 0) munmap(start, lead);
  if (slack != 0) munmap(bytes_ + size, slack - lead);
  if (kind == Kind::kUnforked) advise_whole_pages(bytes_, size_, MADV_DONTFORK);
}

Pages::Pages(Pages&& other) noexcept
    : bytes_(std::exchange(other.bytes_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (bytes_ != nullptr) munmap(bytes_, size_);
}

void advise_whole_pages(std::byte* start, uint64_t size, int advice) {
  const uint64_t first = round_up(reinterpret_cast<uint64_t>(start), kPageBytes);
  const uint64_t end = (reinterpret_cast<uint64_t>(start) + size) / kPageBytes * kPageBytes;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, advice);
}

Storage::Storage(Device& device, uint64_t size) : device_(device), pages_(Pages::Kind::kUnforked, size) {
  require(device.used_bytes + pages_.size() <= controls().machine.room_on(device.uuid),
          CUDA_ERROR_OUT_OF_MEMORY);
  all_storage().insert(this);
  device.used_bytes += pages_.size();
}

Storage::~Storage() {
  device_.used_bytes -= pages_.size();
  all_storage().erase(this);
}

void Storage::poison(uint64_t offset, uint64_t size) const {
  std::memset(bytes() + offset, kPoison, std::min(size, kPoisonedBytes));
}

void Storage::move_all_to_host() { move_all(Pages::Kind::kOrdinary); }
void Storage::move_all_to_device() { move_all(Pages::Kind::kUnforked); }

void Storage::move_all(Pages::Kind kind) {
  Clock::time_point arrival = Clock::now();
  for (Storage* storage : all_storage()) {
    Pages moved(kind, storage->size());
    move_pages(storage->pages_, moved);
    storage->pages_ = std::move(moved);
    arrival += link_time(storage->size());
  }
  wait_until([] { return false; }, arrival);
}

}  // namespace softgpu::driver
