#include "mpi/rank/messages/conduit.h"

#include <immintrin.h>
#include <sched.h>
#include <sys/mman.h>

#include <cstring>

#include "mpi/rank/data/device.h"
#include "mpi/rank/entry.h"
#include "src/base/file.h"
#include "src/sys/high_fd.h"

namespace hkc::mpi {
namespace {

constexpr uint64_t kPage = 4096;
constexpr int kSpins = 2000;
// The proxy may be busy with a checkpoint or a forwarded call.
constexpr std::chrono::microseconds kLongestHandOver{200};

Conduit* the_conduit = nullptr;

void drop_free_pages(Ring& ring) {
  const uint64_t end = (ring.freed + kRingBytes) / kPage * kPage;
  for (uint64_t start = (ring.written + kPage - 1) / kPage * kPage; start < end;) {
    const uint64_t size = std::min(end - start, kRingBytes - start % kRingBytes);
    madvise(ring.at(start), size, MADV_REMOVE);
    start += size;
  }
}

}  // namespace

Conduit::Conduit() {
  Fd memory(sys::move_high(memfd_create("hkc-mpi", MFD_CLOEXEC)));
  void* mapped = MAP_FAILED;
  if (memory && ftruncate(memory.get(), sizeof(Wire)) == 0)
    mapped = mmap(nullptr, sizeof(Wire), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (mapped == MAP_FAILED) fail(os_error("can't make memory to share with the MPI proxy"));
  wire_ = static_cast<Wire*>(mapped);
  writer_ = RingWriter(wire_->outbound);
  the_conduit = this;
  joining_ = {.wire = memory.release(), .clear_wire = [] { the_conduit->clear(); }};
  hkc_mpi_join(&joining_);
  watch_for_cuda(joining_.uses_cuda);
}

bool Conduit::write(int32_t peer, std::string_view heading, std::string_view data) {
  const size_t size = heading.size() + data.size();
  if (!writer_.has_room(size)) {
    wire_->watches_outbound = true;
    if (!writer_.has_room(size)) return false;
  }
  while (writing_.exchange(true, std::memory_order_acquire)) sched_yield();
  char* to = writer_.add(peer, size).data();
  data.copy(to + heading.copy(to, heading.size()), data.size());
  wire_->outbound.written = writer_.end();
  writing_.store(false, std::memory_order_release);
  return true;
}

// On the checkpoint thread. Otherwise each image would hold two rings' worth of old packets.
void Conduit::clear() {
  drop_free_pages(wire_->inbound);
  for (int tries = 0; tries < 100; ++tries, sched_yield()) {
    if (writing_.exchange(true, std::memory_order_acquire)) continue;
    drop_free_pages(wire_->outbound);
    return writing_.store(false, std::memory_order_release);
  }
}

void Conduit::give_way() {
  wake_proxy();
  if (wire_->cores == Cores::two) return;
  const Turn::Break others_may_call;
  sched_yield();
}

void Conduit::hand_over() {
  const auto all_sent = [&] { return wire_->sent == writer_.end(); };
  if (wire_->cores == Cores::two || all_sent()) return;
  const uint32_t news = wire_->news;
  wire_->watches_outbound = true;
  if (all_sent()) return;
  const Turn::Break others_may_call;
  wire_->await_news(news, kLongestHandOver);
}

void Conduit::Waiting::pause() {
  using namespace std::chrono_literals;
  const Turn::Break others_may_call;
  const bool spare_core = wire_.cores == Cores::two;
  if (spare_core) {
    wire_.bell.ring();
    for (int spins = 0; spins < kSpins; ++spins, _mm_pause()) {
      if (wire_.news != news_) return;
    }
  }
  if (!std::exchange(counted_, true)) {
    ++wire_.waiters;
    wire_.bell.ring();
  }
  if (spare_core) {
    for (const auto end = std::chrono::steady_clock::now() + 20ms; std::chrono::steady_clock::now() < end;) {
      if (wire_.news != news_) return;
      sched_yield();
    }
  }
  wire_.await_news(news_, 1h);
}

}  // namespace hkc::mpi
