#include "mpi/rank/data/buffer.h"

#include <cstring>

#include "mpi/rank/data/device.h"

namespace hkc::mpi {
namespace {

// Calls `move` with each run of the buffer's first `size` packed bytes, and where those bytes go or come
// from.
template <class Move>
void walk_runs(const Buffer& buffer, char* packed, size_t size, const Move& move) {
  if (size == 0) return;
  buffer.type->layout.for_each_run(buffer.count, [&](Run run) {
    if (run.stride == static_cast<ptrdiff_t>(run.bytes)) run = {run.offset, run.bytes * run.repeat};
    const bool last = run.bytes * run.repeat >= size;
    if (last) run.repeat = size / run.bytes;
    move(run, packed);
    packed += run.bytes * run.repeat;
    size -= run.bytes * run.repeat;
    if (last && size != 0)
      move(Run{run.offset + static_cast<ptrdiff_t>(run.repeat) * run.stride, size}, packed);
    return !last;
  });
}

// With the size known, a column of numbers needs no call for each.
template <size_t kBytes = 0>
void copy_blocks(char* to, ptrdiff_t to_stride, const char* from, ptrdiff_t from_stride, const Run& run) {
  if (kBytes == 0 && run.bytes == 4) return copy_blocks<4>(to, to_stride, from, from_stride, run);
  if (kBytes == 0 && run.bytes == 8) return copy_blocks<8>(to, to_stride, from, from_stride, run);
  for (size_t left = run.repeat; left > 0; --left, to += to_stride, from += from_stride)
    std::memcpy(to, from, kBytes != 0 ? kBytes : run.bytes);
}

void move_bytes(const Buffer& buffer, char* packed, size_t size, bool packing) {
  if (buffer.on_device) {
    DeviceCopy copy(buffer.at(buffer.type->layout.true_lower));
    walk_runs(buffer, packed, size,
              [&](const Run& run, char* host) { copy.start(buffer.base, run, host, packing); });
    return copy.finish();
  }
  walk_runs(buffer, packed, size, [&](const Run& run, char* bytes) {
    packing ? copy_blocks(bytes, run.bytes, buffer.at(run.offset), run.stride, run)
            : copy_blocks(buffer.at(run.offset), run.stride, bytes, run.bytes, run);
  });
}

}  // namespace

Buffer Buffer::of(const void* address, MPI_Count count, MPI_Datatype type) {
  require(count >= 0, MPI_ERR_COUNT, "the count is negative");
  Buffer buffer{static_cast<char*>(const_cast<void*>(address)), static_cast<size_t>(count), &object(type)};
  require(buffer.type->committed, MPI_ERR_TYPE, "the datatype has not been committed");
  if (buffer.bytes() == 0) return buffer;
  const char* first = buffer.at(buffer.type->layout.true_lower);
  require(first != nullptr && address != MPI_IN_PLACE, MPI_ERR_BUFFER, "the buffer is null or MPI_IN_PLACE");
  buffer.on_device = is_device_address(first);
  return buffer;
}

Buffer Buffer::of_host_bytes(const void* address, size_t size) {
  return {static_cast<char*>(const_cast<void*>(address)), size, &object(MPI_BYTE)};
}

char* Buffer::packed() const {
  const Layout& layout = type->layout;
  const bool dense = layout.runs.size() == 1 && layout.runs[0].repeat == 1 &&
                     (count == 1 || layout.extent() == static_cast<ptrdiff_t>(layout.size));
  return dense && !on_device ? at(layout.true_lower) : nullptr;
}

void Buffer::pack(char* to) const { move_bytes(*this, to, bytes(), true); }

void Buffer::unpack(const char* from, size_t size) const {
  move_bytes(*this, const_cast<char*>(from), size, false);
}

void Buffer::copy_to(const Buffer& to) const {
  require(bytes() <= to.bytes(), MPI_ERR_TRUNCATE, "the data is longer than its buffer");
  if (bytes() == 0 || (base == to.base && type.get() == to.type.get())) return;
  if (const char* from = packed()) return to.unpack(from, bytes());
  if (char* direct = to.packed()) return pack(direct);
  const Storage between = uninitialised(bytes());
  pack(between.get());
  to.unpack(between.get(), bytes());
}

Buffer make_room(Storage& storage, size_t count, Datatype& type) {
  constexpr ptrdiff_t kAlignment = 16;
  const Layout& layout = type.layout;
  const ptrdiff_t reach = count == 0 ? 0 : static_cast<ptrdiff_t>(count - 1) * layout.extent();
  // An operation may assign whole structs, so the padding after the last must exist too.
  const ptrdiff_t padding = std::clamp<ptrdiff_t>(layout.upper - layout.true_upper, 0, 4096);
  const ptrdiff_t low = (layout.true_lower + std::min<ptrdiff_t>(reach, 0)) & -kAlignment;
  storage = uninitialised(layout.true_upper + std::max<ptrdiff_t>(reach, 0) + padding - low);
  return {Buffer{storage.get()}.at(-low), count, &type};
}

}  // namespace hkc::mpi
