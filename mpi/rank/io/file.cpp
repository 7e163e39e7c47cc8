#include "mpi/rank/io/file.h"

#include <cstring>

#include "mpi/rank/data/buffer.h"

namespace hkc::mpi {
namespace {

// A read takes gaps of up to a page along, since that costs less than another system call.
constexpr int64_t kWidestGap = 4096;
constexpr int64_t kLongestSpan = 1 << 20;

std::optional<Descriptor::Lock> lock_if_needed(const File& file, int64_t from, int64_t end, bool exclusive) {
  if (!file.atomic && !file.descriptor.needs_locks()) return std::nullopt;
  const int64_t first = file.view.offset_of(from);
  const Extent range =
      file.view.ascends() ? Extent{first, file.view.offset_of(end - 1) + 1 - first} : Extent{};
  return std::optional<Descriptor::Lock>(std::in_place, file.descriptor, range, exclusive);
}

// The extents from `from` on that lie close together, with their gaps. Moves `from` past them.
Extent take_span(const View& view, int64_t& from, int64_t end, int64_t widest_gap) {
  Extent span = view.extent_at(from, end);
  for (from += span.bytes; from < end;) {
    const Extent next = view.extent_at(from, end);
    const int64_t gap = next.offset - span.end();
    if (gap < 0 || gap > widest_gap || next.end() - span.offset > kLongestSpan) break;
    span.bytes = next.end() - span.offset;
    from += next.bytes;
  }
  return span;
}

}  // namespace

void File::together(const std::function<void()>& step) const {
  Fault failure{MPI_SUCCESS, "it has failed on another rank"};
  try {
    step();
  } catch (const Fault& own) {
    failure = own;
  }
  int code = failure.code;
  api::Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, static_cast<MPI_Comm>(communicator->handle));
  if (code != MPI_SUCCESS) fault(failure.code != MPI_SUCCESS ? failure.code : code, failure.detail);
}

int64_t File::read(int64_t from, int64_t bytes, char* to) const {
  if (bytes == 0) return 0;
  const auto lock = lock_if_needed(*this, from, from + bytes, false);
  Storage room;
  int64_t done = 0;
  for (int64_t next = from; done < bytes;) {
    const Extent span = take_span(view, next, from + bytes, kWidestGap);
    if (span.bytes == next - from - done) {
      done += descriptor.read(span, to + done);
    } else {
      if (!room) room = uninitialised(kLongestSpan);
      const int64_t end = span.offset + descriptor.read(span, room.get());
      while (from + done < next) {
        const Extent extent = view.extent_at(from + done, next);
        const int64_t got = std::clamp<int64_t>(end - extent.offset, 0, extent.bytes);
        std::memcpy(to + done, room.get() + (extent.offset - span.offset), got);
        done += got;
        if (got < extent.bytes) break;
      }
    }
    if (from + done < next) break;
  }
  return done;
}

void File::write(int64_t from, int64_t bytes, const char* data) const {
  if (bytes == 0) return;
  const auto lock = lock_if_needed(*this, from, from + bytes, true);
  for (int64_t next = from; next < from + bytes;) {
    const char* part = data + (next - from);
    descriptor.write(take_span(view, next, from + bytes, 0), part);
  }
}

}  // namespace hkc::mpi
