#include "mpi/rank/messages/conduit.h"

#include <immintrin.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/settings/settings.h"
#include "src/sys/high_fd.h"

namespace hkc::mpi {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kPage = 4096;
// The most data in a record. In a direct ring, the reader copies one out while the writer copies the next in.
constexpr size_t kProxyPiece = 128 << 10;
constexpr size_t kDirectPiece = 16 << 10;

constexpr int kSpins = 400;
constexpr auto kLongestAwake = 20ms;
constexpr auto kLongestAwakeIfCrowded = 500us;
// The proxy may be busy with a checkpoint or a forwarded call.
constexpr auto kLongestHandOver = 200us;
constexpr auto kPatienceWithFullRing = 20ms;
// Readers don't wake writers, so one that waits for room takes naps, which grow with its wait.
constexpr std::chrono::nanoseconds kShortestNapAtFullRing = 100us;
constexpr std::chrono::nanoseconds kLongestNapAtFullRing = 2ms;
// After this many direct records in a row, the next is expected to be one too.
constexpr uint64_t kLongStreak = 4;

template <size_t kBytes>
void drop_pages_outside(char (&ring)[kBytes], uint64_t first_unread, uint64_t end_of_unread) {
  const uint64_t end = (first_unread + kBytes) / kPage * kPage;
  for (uint64_t start = (end_of_unread + kPage - 1) / kPage * kPage; start < end;) {
    const uint64_t size = std::min(end - start, kBytes - start % kBytes);
    madvise(ring + start % kBytes, size, MADV_REMOVE);
    start += size;
  }
}

// A wire counts against `ulimit -f` and `ulimit -v` with its whole size, although few of its pages are ever
// touched. Most of the second is for the program.
bool is_within_limits(size_t size) {
  rlimit file{};
  rlimit addresses{};
  return getrlimit(RLIMIT_FSIZE, &file) == 0 && size <= file.rlim_cur &&
         getrlimit(RLIMIT_AS, &addresses) == 0 && size <= addresses.rlim_cur / 8;
}

[[noreturn]] void end_rank(const Error& why) {
  hkc_mpi_log(why.message().c_str());
  _exit(kExitFailure);
}

// Its records would take the place of the rank's own.
void end_if_forked_child() {
  if (!Conduit::is_in_forked_child()) [[likely]]
    return;
  end_rank(
      error("process {} is a forked child of an MPI rank, and its MPI call needs another process", getpid())
          .advise("make that call in the rank"));
}

}  // namespace

Conduit::Conduit() {
  pthread_atfork(nullptr, nullptr, [] { is_in_forked_child_ = true; });
  joining_.stand_in = this;
  hkc_mpi_join(&joining_);
}

// A restart may put all ranks on one host, so there is a ring for each.
int Conduit::make_wire(uint32_t, uint32_t size) noexcept {
  uint32_t rings = std::min(size - 1, DirectRings::kMost);
  const auto bytes = [&] {
    return rings == 0 ? sizeof(Wire) : kDirectRingsOffset + rings * sizeof(DirectRing);
  };
  if (!is_within_limits(bytes())) rings = 0;
  Fd memory(sys::move_high(memfd_create(kWireName, MFD_CLOEXEC)));
  void* mapped = MAP_FAILED;
  if (memory && ftruncate(memory.get(), bytes()) == 0)
    mapped = mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (mapped == MAP_FAILED) end_rank(os_error("can't make memory to share with the MPI proxy"));
  wire_ = static_cast<Wire*>(mapped);
  if (rings != 0) {
    wire_->direct.count = rings;
    wire_->has_stage = true;
    stage_ = reinterpret_cast<Stage*>(static_cast<char*>(mapped) + kStageOffset);
    direct_rings_ = {reinterpret_cast<DirectRing*>(static_cast<char*>(mapped) + kDirectRingsOffset), rings};
  }
  writer_ = RingWriter(wire_->outbound);
  counts_.resize(size);
  upcoming_ = std::make_unique<Neighbours>(size);
  in_use_ = std::make_unique<Neighbours>(size);
  return memory.release();
}

void Conduit::add_neighbour(const ranks::Neighbour& neighbour, int wire) noexcept {
  upcoming_->add(neighbour, wire);
}

void Conduit::open_rings() noexcept {
  offered_ = newest_ = std::exchange(upcoming_, std::make_unique<Neighbours>(size())).release();
  wire_->direct.open = true;
  wire_->announce();
}

void Conduit::close_rings() noexcept {
  wire_->direct.open = false;
  const std::unique_ptr<Neighbours> never_taken(offered_.exchange(nullptr));
  if (!never_taken && !newest_->cut_off()) end_rank(os_error("can't let go of another rank's memory"));
}

// Otherwise each image would hold every ring's worth of old packets.
void Conduit::clear_wire() noexcept {
  any_used_ring([](DirectRing& ring) {
    const uint64_t first_unread = ring.freed;
    drop_pages_outside(ring.bytes, first_unread, ring.find_end());
    return false;
  });
  if (auto nobody = StageUser::nobody;
      stage_ != nullptr && stage_user_.compare_exchange_strong(nobody, StageUser::checkpoint)) {
    madvise(stage_, sizeof(Stage), MADV_REMOVE);
    stage_user_ = StageUser::nobody;
  }
  drop_pages_outside(wire_->inbound.bytes, wire_->inbound.freed, wire_->inbound.written);
  for (int tries = 0; tries < 100; ++tries, sched_yield()) {
    if (writing_.exchange(true, std::memory_order_acquire)) continue;
    drop_pages_outside(wire_->outbound.bytes, wire_->outbound.freed, wire_->outbound.written);
    return writing_.store(false, std::memory_order_release);
  }
}

Neighbours& Conduit::neighbours() {
  if (offered_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
    if (Neighbours* offered = offered_.exchange(nullptr)) {
      in_use_.reset(offered);
      direct_streak_ = kLongStreak;
    }
  }
  return *in_use_;
}

bool Conduit::has_room(size_t size) {
  if (writer_.has_room(size)) return true;
  direct_streak_ = 0;
  wire_->watches_outbound = true;
  return writer_.has_room(size);
}

template <class Fill>
void Conduit::write_to_proxy(int32_t peer, size_t size, const Fill& fill) {
  while (writing_.exchange(true, std::memory_order_acquire)) sched_yield();
  fill(writer_.add(peer, size).data());
  wire_->outbound.written = writer_.end();
  writing_.store(false, std::memory_order_release);
  direct_streak_ = 0;
  wire_->bell.ring();
}

// The proxy's ring must have room even for a record that goes direct, in case it has to be sent again.
bool Conduit::write(int peer, std::string_view heading, std::string_view& data, IfFull if_full) {
  static_assert(sizeof(Label) + kMostHeadingBytes + kProxyPiece <= kMostRecordBytes);
  end_if_forked_child();
  Neighbours& near = neighbours();
  Neighbours::Route* route = near.route_to(peer);
  const std::string_view piece = data.substr(0, route != nullptr ? kDirectPiece : kProxyPiece);
  const Label label{rank(), counts_[peer].written};
  const size_t size = sizeof label + heading.size() + piece.size();
  const auto fill = [&](char* to) {
    std::memcpy(to, &label, sizeof label);
    piece.copy(to + sizeof label + heading.copy(to + sizeof label, heading.size()), piece.size());
  };
  if (!has_room(size)) return false;

  using enum Neighbours::Outcome;
  const Neighbours::Outcome outcome = route != nullptr ? near.write(*route, size, fill) : unsure;
  if (outcome == full && waits_at_full_ring(*route, if_full)) return false;
  if (outcome == written) {
    route->waited = {};
    ++direct_streak_;
  } else {
    write_to_proxy(peer, size, fill);
  }
  ++counts_[peer].written;
  data.remove_prefix(piece.size());
  return true;
}

// The time in which this rank has computed does not count, since its neighbour has most likely done the same.
bool Conduit::waits_at_full_ring(Neighbours::Route& route, IfFull if_full) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::nanoseconds since_last_try = now - std::exchange(route.last_try, now);
  route.waited +=
      route.waited == 0ns ? 1ns : std::min<std::chrono::nanoseconds>(since_last_try, kLongestNapAtFullRing);
  if (if_full == IfFull::detour && route.waited > kPatienceWithFullRing) return false;
  ring_full_for_ = std::min(route.waited, ring_full_for_.value_or(route.waited));
  return true;
}

bool Conduit::write_call(std::string_view& call) {
  end_if_forked_child();
  const std::string_view piece = call.substr(0, kProxyPiece);
  if (!has_room(piece.size())) return false;
  call.remove_prefix(piece.size());
  write_to_proxy(call.empty() ? Record::kCall : Record::kCallPart, piece.size(),
                 [&](char* to) { piece.copy(to, piece.size()); });
  return true;
}

void Conduit::keep_if_early(const Label& label, std::string_view record) {
  if (static_cast<int32_t>(label.number - counts_[label.sender].taken) > 0)
    early_.try_emplace({label.sender, label.number}, record);
}

Stage* Conduit::take_stage() {
  end_if_forked_child();
  for (;; sched_yield()) {
    StageUser user = StageUser::nobody;
    if (stage_user_.compare_exchange_strong(user, StageUser::program)) return stage_;
    if (user == StageUser::program) return nullptr;
  }
}

void Conduit::submit_stage() {
  wire_->staged = true;
  wire_->bell.ring();
}

void Conduit::give_back_stage() { stage_user_ = StageUser::nobody; }

bool Conduit::expects_direct() const {
  return direct_streak_ >= kLongStreak && early_.empty() && !wire_->staged;
}

// If a neighbour sends through the proxies after all, its proxy wakes this one.
bool Conduit::needs_no_proxy() {
  const Neighbours& near = neighbours();
  return near.are_all_other_ranks() && !near.are_cut_off() && expects_direct();
}

// Even a rank that seems to have a core to itself yields now and then, since other jobs may be using it.
void Conduit::give_way() {
  constexpr uint32_t kPollsBetweenYields = 64;
  if (is_in_forked_child_) return;
  const bool alone = needs_no_proxy();
  if (!alone) wire_->bell.ring();
  if (wire_->cores == Cores::two) return;
  if (alone && wire_->cores == Cores::one && ++vain_polls_ % kPollsBetweenYields != 0) return;
  const Turn::Break others_may_call;
  sched_yield();
}

void Conduit::let_proxy_send() {
  if (wire_->cores == Cores::two || is_in_forked_child_) return;
  const uint32_t news = wire_->news;
  wire_->watches_outbound = true;
  if (wire_->sent == writer_.end()) return;
  const Turn::Break others_may_call;
  ++wire_->sleepers;
  sleep_while(wire_->news, news, kLongestHandOver);
  --wire_->sleepers;
}

// A rank stays awake if it has a core to itself, or if its proxy has nothing to do. Otherwise the proxy needs
// the core to poll the network, and the rank sleeps until that proxy or a neighbour wakes it.
void Conduit::Waiting::pause() {
  end_if_forked_child();
  const bool alone = conduit_.needs_no_proxy();
  const Cores cores = wire_.cores;
  const bool spins = cores == Cores::two || (cores == Cores::one && conduit_.expects_direct());
  const std::chrono::nanoseconds awake =
      cores == Cores::fewer_than_one ? kLongestAwakeIfCrowded : kLongestAwake;
  const std::optional<std::chrono::nanoseconds> ring_full_for = conduit_.ring_full_for_;
  const Turn::Break others_may_call;

  if (ring_full_for) {
    if (spins && *ring_full_for < 10us) return static_cast<void>(spin(8));
    if (!alone) call_proxy();
    if (*ring_full_for < awake) return static_cast<void>(sched_yield());
    return sleep(std::clamp(*ring_full_for / 100, kShortestNapAtFullRing, kLongestNapAtFullRing));
  }
  if (cores == Cores::two && !alone) wire_.bell.ring();
  if (spins && spin(kSpins)) return;
  if (!alone) call_proxy();
  if ((alone || cores == Cores::two) && yield_for(awake)) return;
  sleep(1h);
}

bool Conduit::Waiting::spin(int times) const {
  for (; times > 0; --times, _mm_pause()) {
    if (has_news()) return true;
  }
  return false;
}

bool Conduit::Waiting::yield_for(std::chrono::nanoseconds time) const {
  for (const auto end = std::chrono::steady_clock::now() + time; std::chrono::steady_clock::now() < end;) {
    if (has_news()) return true;
    sched_yield();
  }
  return false;
}

// A neighbour writes its record and then looks for sleepers, with no fence in between. So one that has seen
// none may have a record still on its way out of its core. The spin nearly always finds that, and the first
// nap bounds the delay if it does not.
void Conduit::Waiting::sleep(std::chrono::nanoseconds most) const {
  constexpr int kSpinsForLateRecord = 40;
  constexpr std::chrono::nanoseconds kFirstNap = 10ms;
  ++wire_.sleepers;
  if (!spin(conduit_.any_used_ring([](DirectRing&) { return true; }) ? kSpinsForLateRecord : 1)) {
    sleep_while(wire_.news, news_, std::min(most, kFirstNap));
    if (most > kFirstNap && !has_news()) sleep_while(wire_.news, news_, most);
  }
  --wire_.sleepers;
}

void Conduit::Waiting::call_proxy() {
  if (std::exchange(counted_, true)) return;
  ++wire_.waiters;
  wire_.bell.ring();
}

}  // namespace hkc::mpi
