// A ring of records from one rank to another on its host. It lies in the reader's wire, and so in the
// reader's image.
//
// The reader polls the next record's stamp, so a short message costs one cache line. The writer keeps no
// state that the ring lacks: it may be cut off at any instruction, and any rank can then go on in its place.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace hkc::mpi {

// Positions count bytes, and never wrap.
struct DirectRing {
  static constexpr size_t kBytes = 2 << 20;
  static constexpr size_t kLine = 64;

  struct Cell {
    static constexpr uint32_t kGap = UINT32_MAX;  // As a size: the next record is at the start of the ring.

    std::atomic<uint32_t> stamp;  // It is set last.
    uint32_t size;

    char* data() { return reinterpret_cast<char*>(this + 1); }
  };

  // Never 0, which is what a fresh page holds.
  static uint32_t stamp_for(uint64_t position) { return static_cast<uint32_t>(position / kLine) | 1U << 31U; }
  static uint64_t after(uint64_t position, uint32_t size) {
    const uint64_t bytes = size == Cell::kGap ? kBytes - position % kBytes : sizeof(Cell) + size;
    return position + (bytes + kLine - 1) / kLine * kLine;
  }

  Cell& at(uint64_t position) { return *reinterpret_cast<Cell*>(bytes + position % kBytes); }
  bool has_record_at(uint64_t position) { return at(position).stamp == stamp_for(position); }
  bool has_record() { return has_record_at(freed.load(std::memory_order_relaxed)); }
  // Where the next record goes, while nobody writes.
  uint64_t find_end() {
    uint64_t end = freed;
    while (has_record_at(end)) end = after(end, at(end).size);
    return end;
  }

  // Calls `take` with each record that has come, but leaves off after one lap, since the writer may never
  // stop.
  template <class Take>
  void read(const Take& take) {
    uint64_t position = freed.load(std::memory_order_relaxed);
    for (const uint64_t limit = position + kBytes; position < limit && has_record_at(position);) {
      Cell& cell = at(position);
      if (cell.size != Cell::kGap) take(std::string_view(cell.data(), cell.size));
      freed.store(position = after(position, cell.size), std::memory_order_release);
    }
  }

  alignas(4096) std::atomic<uint64_t> freed;
  alignas(4096) char bytes[kBytes];
};

class DirectWriter {
 public:
  // It touches only the first `span` bytes of the ring, and records may have a quarter of that. One that
  // follows a writer with a longer span may find the end beyond its own.
  DirectWriter(DirectRing& ring, size_t span)
      : ring_(ring), span_(span), end_(ring.find_end()), freed_(ring.freed) {}

  // Has `fill` write `size` bytes, unless there is no room.
  template <class Fill>
  bool write(uint32_t size, const Fill& fill) {
    const bool wraps = end_ % DirectRing::kBytes + DirectRing::after(0, size) > span_;
    const uint64_t start = wraps ? DirectRing::after(end_, DirectRing::Cell::kGap) : end_;
    if (!has_room_until(DirectRing::after(start, size) + DirectRing::kLine)) return false;
    if (wraps) publish(DirectRing::Cell::kGap);
    fill(ring_.at(end_).data());
    publish(size);
    return true;
  }

 private:
  bool has_room_until(uint64_t end) {
    return end - freed_ <= DirectRing::kBytes || end - (freed_ = ring_.freed) <= DirectRing::kBytes;
  }

  void publish(uint32_t size) {
    const uint64_t next = DirectRing::after(end_, size);
    // The data of an earlier lap may happen to look like a stamp.
    if (ring_.has_record_at(next)) ring_.at(next).stamp = 0;
    ring_.at(end_).size = size;
    ring_.at(end_).stamp.store(DirectRing::stamp_for(end_), std::memory_order_release);
    end_ = next;
  }

  DirectRing& ring_;
  const size_t span_;
  uint64_t end_;
  uint64_t freed_;
};

}  // namespace hkc::mpi
