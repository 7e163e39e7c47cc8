#include "mpi/rank/windows/exposed.h"

#include "mpi/rank/data/device.h"
#include "mpi/rank/windows/order.h"

namespace hkc::mpi {

void ExposedMemory::attach(const void* start, size_t size) {
  if (size == 0) return;
  const auto first = reinterpret_cast<uintptr_t>(start);
  const auto next = regions_.lower_bound(first + size);
  require(next == regions_.begin() || std::prev(next)->second.end <= first, MPI_ERR_RMA_ATTACH,
          "some of that memory is attached already");
  regions_.emplace(first, Region{first + size, is_device_address(start)});
}

// An empty region was never entered.
void ExposedMemory::detach(const void* start) { regions_.erase(reinterpret_cast<uintptr_t>(start)); }

const ExposedMemory::Region* ExposedMemory::find(__int128 low, __int128 high) const {
  if (low < 0 || high > UINTPTR_MAX) return nullptr;
  auto next = regions_.upper_bound(static_cast<uintptr_t>(low));
  if (next == regions_.begin()) return nullptr;
  const Region& first = std::prev(next)->second;
  uintptr_t end = first.end;
  for (; end < high && next != regions_.end() && next->first == end; ++next) end = next->second.end;
  return end >= high ? &first : nullptr;
}

Buffer ExposedMemory::items_at(int64_t offset, size_t count, Datatype& type) const {
  const __int128 start = static_cast<__int128>(base_) + offset;
  const Reach reach(type.layout, count, start);
  const Region* region = find(reach.low, reach.high);
  // In a dynamic window, the gaps between the blocks need not be attached.
  if (region == nullptr) {
    type.layout.for_each_run(count, [&](const Run& run) {
      for (size_t block = 0; block < run.repeat; ++block) {
        const __int128 low = start + run.offset + static_cast<__int128>(block) * run.stride;
        const Region* before = std::exchange(region, find(low, low + run.bytes));
        require(region != nullptr, MPI_ERR_RMA_RANGE, "the memory is not attached to the window");
        require(before == nullptr || before->on_device == region->on_device, MPI_ERR_RMA_RANGE,
                "one call can't reach both host and device memory");
      }
      return true;
    });
  }
  return {reinterpret_cast<char*>(static_cast<uintptr_t>(start)), count, &type,
          region != nullptr && region->on_device};
}

}  // namespace hkc::mpi
