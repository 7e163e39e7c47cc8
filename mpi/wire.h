// The memory that a rank shares with its proxy: one ring of records each way.
//
// It is all the state that a proxy has. While the proxy holds still, a copy of the rank with its wire is
// whole, whatever instruction the rank has reached. See ranks::kProtocolVersion before changing anything.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "src/ranks/seam.h"
#include "src/sys/futex.h"
#include "src/sys/time.h"

namespace hkc::mpi {

inline constexpr size_t kRingBytes = 2 << 20;
inline constexpr size_t kMostRecordBytes = (128 << 10) + 56;  // Of data.

struct Record {
  // Otherwise `peer` is the rank, in MPI_COMM_WORLD, that the packet is for or from.
  static constexpr int32_t kCall = -1;      // The end of a forwarded call, or of its answer.
  static constexpr int32_t kCallPart = -2;  // More of it follows.
  static constexpr int32_t kGap = -3;       // Fills the end of the ring.

  uint32_t size;
  int32_t peer;

  char* data() { return reinterpret_cast<char*>(this + 1); }
  static size_t footprint(size_t size) { return (sizeof(Record) + size + 63) & ~size_t{63}; }
};

// The last bytes of a forwarded call. If it is collective, its members' ranks come just before.
struct CallEnding {
  uint64_t file = 0;
  int32_t members = 0;
  int32_t own_place = 0;
};

// Positions count bytes, and never wrap.
struct Ring {
  alignas(128) std::atomic<uint64_t> written;
  alignas(128) std::atomic<uint64_t> freed;
  alignas(4096) char bytes[kRingBytes];

  Record* at(uint64_t position) { return reinterpret_cast<Record*>(bytes + position % kRingBytes); }
};

class RingWriter {
 public:
  RingWriter() = default;
  explicit RingWriter(Ring& ring) : ring_(&ring), end_(ring.written), freed_(ring.freed) {}

  bool has_room(size_t size) {
    const uint64_t end = end_ + gap_before(size) + Record::footprint(size);
    return end - freed_ <= kRingBytes || end - (freed_ = ring_->freed) <= kRingBytes;
  }
  // Needs room. The reader sees the record once `written` has been set to end().
  Record& add(int32_t peer, size_t size) {
    if (const size_t gap = gap_before(size)) {
      *ring_->at(end_) = {static_cast<uint32_t>(gap - sizeof(Record)), Record::kGap};
      end_ += gap;
    }
    Record& record = *ring_->at(end_) = {static_cast<uint32_t>(size), peer};
    end_ += Record::footprint(size);
    return record;
  }
  uint64_t end() const { return end_; }

 private:
  size_t gap_before(size_t size) const {
    const size_t left = kRingBytes - end_ % kRingBytes;
    return left < Record::footprint(size) ? left : 0;
  }

  Ring* ring_ = nullptr;
  uint64_t end_ = 0;
  uint64_t freed_ = 0;
};

inline void sleep_while(const sys::Futex& futex, uint32_t value, std::chrono::nanoseconds most) {
  const timespec time = sys::to_timespec(most.count());
  sys::futex_wait(futex, value, &time);
}

// The proxy sets it, looks for work once more, and sleeps.
struct Bell {
  sys::Futex asleep;

  void ring() {
    if (asleep != 0 && asleep.exchange(0) != 0) sys::futex_wake(asleep);
  }
};

// How many CPUs a rank and its proxy have to themselves.
enum class Cores : uint32_t { fewer_than_one, one, two };

// The rings that the other ranks of the host write. No proxy touches them; see rank/messages/direct_ring.h.
struct DirectRings {
  static constexpr uint32_t kMost = 256;

  uint32_t count;
  std::atomic<bool> open;                  // While this is false, writers go through the proxies.
  std::atomic<uint64_t> used[kMost / 64];  // A bit for each that has ever had a record.
};

// The rank's neighbours, and their proxies, map this page of its wire too.
struct alignas(4096) Signals {
  Bell bell;
  std::atomic<Cores> cores;
  alignas(128) sys::Futex news;  // Rises with each inbound record, and as `outbound` moves, if watched.
  std::atomic<uint32_t> sleepers;
  alignas(128) std::atomic<uint32_t> waiters;  // The rank's threads that wait for the proxy, awake or not.
  alignas(128) std::atomic<bool> watches_outbound;
  alignas(128) ranks::Obstacle obstacle;
  alignas(128) std::atomic<uint64_t> sent;  // How far in `outbound` the proxy has given records to MPI.

  // From version 3 on.
  alignas(128) DirectRings direct;
  bool has_stage;
  alignas(
      128) std::atomic<bool> staged;  // The rank sets it once the Stage is ready, and the proxy clears it.

  void announce() {
    ++news;
    if (sleepers != 0) sys::futex_wake(news);
  }
  void outbound_moved() {
    if (watches_outbound && watches_outbound.exchange(false)) announce();
  }
};

struct ProxyRings {
  Ring outbound;
  Ring inbound;
};

struct Wire : ProxyRings, Signals {};

// Where a rank lays out a collective for the proxies to carry out. Its data is packed, block after block.
struct Stage {
  static constexpr size_t kMostMembers = 1 << 17;
  static constexpr size_t kBytes = 32 << 20;

  enum class Kind : uint32_t {
    broadcast,
    gather_to_all,
    all_to_all,
    reduce,
    reduce_to_all,
    reduce_and_scatter
  };
  enum class Item : uint32_t { byte, int32, int64, uint32, uint64, real4, real8, complex8, complex16 };
  enum class Combiner : uint32_t { none, max, min, sum, product, land, lor, lxor, band, bor, bxor };
  struct Call {
    Kind kind = Kind::broadcast;
    Item item = Item::byte;
    Combiner combiner = Combiner::none;
    int32_t root = 0;
    int32_t members = 0;
    int32_t own_place = 0;
  };

  Call call;
  int32_t members[kMostMembers];  // Ranks in MPI_COMM_WORLD.
  int32_t counts[kMostMembers];   // Of items: for each member, or else just one.
  alignas(4096) char input[kBytes];
  char output[kBytes];
};

// In the wire's memfd.
inline constexpr size_t kSignalsOffset = sizeof(ProxyRings);
inline constexpr size_t kStageOffset = sizeof(Wire);
inline constexpr size_t kDirectRingsOffset = kStageOffset + sizeof(Stage);
static_assert(sizeof(Wire) == kSignalsOffset + 4096);

}  // namespace hkc::mpi
