// Collective writes in two phases. In each round, every rank is in charge of one window of the file. It first
// gets what the others have for that window, and then writes it.
#include <climits>
#include <cstring>
#include <numeric>

#include "mpi/rank/io/file.h"
#include "mpi/rank/messages/algorithms.h"

namespace hkc::mpi {
namespace {

constexpr int64_t kSmallExtent = 16 << 10;
constexpr int64_t kLargestWindow = 4 << 20;
constexpr int64_t kNoOffset = INT64_MAX;

// What one rank has to write.
struct Demand {
  int64_t first = kNoOffset;
  int64_t end = 0;
  int64_t bytes = 0;
  int64_t extents = 0;
  int64_t ascends = 1;
};

// Extents, each followed by its bytes, in one part for each rank.
struct Parcels {
  std::string bytes;
  std::vector<int> sizes;

  std::vector<int> starts() const {
    std::vector<int> result(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), result.begin(), 0);
    return result;
  }
};

std::string exchange_parcels(const Parcels& out, MPI_Comm ranks) {
  Parcels in{.sizes = out.sizes};
  api::Alltoall(out.sizes.data(), 1, MPI_INT, in.sizes.data(), 1, MPI_INT, ranks);
  in.bytes.resize(std::reduce(in.sizes.begin(), in.sizes.end()));
  api::Alltoallv(out.bytes.data(), out.sizes.data(), out.starts().data(), MPI_BYTE, in.bytes.data(),
                 in.sizes.data(), in.starts().data(), MPI_BYTE, ranks);
  return std::move(in.bytes);
}

// Bytes that no rank has given stay as they are.
void write_window(const Descriptor& file, Extent window, std::string_view parcels) {
  if (parcels.empty()) return;
  const Storage data = uninitialised(window.bytes);
  std::string given(window.bytes, false);
  for (Extent extent; !parcels.empty(); parcels.remove_prefix(sizeof extent + extent.bytes)) {
    std::memcpy(&extent, parcels.data(), sizeof extent);
    std::memcpy(data.get() + (extent.offset - window.offset), parcels.data() + sizeof extent, extent.bytes);
    std::memset(&given[extent.offset - window.offset], true, extent.bytes);
  }
  std::optional<Descriptor::Lock> lock;
  if (file.needs_locks()) lock.emplace(file, window, true);
  for (size_t start = 0, end = 0; (start = given.find(char{true}, end)) != std::string::npos;) {
    end = std::min(given.find(char{false}, start), given.size());
    file.write({window.offset + static_cast<int64_t>(start), static_cast<int64_t>(end - start)},
               data.get() + start);
  }
}

}  // namespace

void File::write_together(int64_t from, int64_t bytes, const char* data) const {
  const int64_t end = from + bytes;
  Demand own;
  if (bytes != 0)
    own = {view.offset_of(from), view.offset_of(end - 1) + 1, bytes, view.extents_in(bytes), view.ascends()};
  Demand all;
  for (const Demand& each : algorithms::collect(*communicator, communicator->team(), own)) {
    all = {std::min(all.first, each.first), std::max(all.end, each.end), all.bytes + each.bytes,
           all.extents + each.extents, all.ascends & each.ascends};
  }
  const int ranks = communicator->size();
  if (atomic || ranks == 1 || !all.ascends || all.extents <= 4L * ranks ||
      all.bytes / all.extents >= kSmallExtent)
    return together([&] { write(from, bytes, data); });

  // A round's parcels fit an int, even if each byte is an extent.
  const int64_t width = std::min({(all.end - all.first) / ranks + 1, kLargestWindow,
                                  INT_MAX / static_cast<int64_t>((sizeof(Extent) + 1) * ranks)});
  auto* const comm = static_cast<MPI_Comm>(communicator->handle);
  int64_t next = from;
  std::optional<Fault> failure;
  for (int64_t start = all.first; start != kNoOffset;) {
    Parcels out{.sizes = std::vector<int>(ranks)};
    while (next < end) {
      Extent extent = view.extent_at(next, end);
      const int64_t rank = (extent.offset - start) / width;
      if (rank >= ranks) break;
      extent.bytes = std::min(extent.bytes, start + (rank + 1) * width - extent.offset);
      out.bytes.append(reinterpret_cast<const char*>(&extent), sizeof extent);
      out.bytes.append(data + (next - from), extent.bytes);
      out.sizes[rank] += static_cast<int>(sizeof extent + extent.bytes);
      next += extent.bytes;
    }
    const std::string in = exchange_parcels(out, comm);
    try {
      write_window(descriptor, {start + communicator->rank * width, width}, in);
    } catch (const Fault& each) {
      failure = each;  // The others need this rank in the rounds to come.
    }
    start = next < end ? view.offset_of(next) : kNoOffset;
    api::Allreduce(MPI_IN_PLACE, &start, 1, MPI_INT64_T, MPI_MIN, comm);
  }
  together([&] {
    if (failure) fault(failure->code, failure->detail);
  });
}

}  // namespace hkc::mpi
