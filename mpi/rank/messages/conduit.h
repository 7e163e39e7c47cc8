// The rank's end of the wire. It delivers each record once and in order, across checkpoints and restarts, and
// nothing above it ever learns of those.
//
// A record takes one of two paths: straight into a ring of a rank on this host, or through the proxies. The
// path may change between any two records, since each checkpoint closes the rings, and a restart may move the
// ranks. So the records between two ranks are numbered. A writer that is unsure whether a record has arrived
// sends it again through the proxies. A reader drops those that it has had, and keeps early ones until their
// turn.
#pragma once

#include <bit>
#include <chrono>
#include <cstring>
#include <map>
#include <span>
#include <string_view>

#include "mpi/rank/messages/neighbours.h"
#include "mpi/rank/objects/turn.h"

namespace hkc::mpi {

class Conduit final : private ranks::StandIn {
 public:
  static constexpr size_t kMostHeadingBytes = 40;
  static constexpr const char* kWireName = "hkc-mpi";  // Of its memfd.

  // Starts the proxy, and joins the job. There is one, for good.
  Conduit();

  int rank() const { return static_cast<int>(joining_.rank); }
  int size() const { return static_cast<int>(joining_.size); }
  const std::atomic<bool>* uses_cuda() const { return joining_.uses_cuda; }
  Wire& wire() { return *wire_; }
  // A forked child has the rank's wire, but is no rank. It reads nothing, and ends if it writes or waits.
  static bool is_in_forked_child() { return is_in_forked_child_; }

  // What a record does at a neighbour's ring that stays full, since the neighbour is not in an MPI call.
  enum class IfFull { wait, detour };

  // Writes one record, of `heading` and the start of `data`, and takes that off `data`. If there is no room,
  // a Waiting will return once there may be.
  bool write(int peer, std::string_view heading, std::string_view& data, IfFull if_full);
  // The same for the proxy itself, which gets a Record::kCall at the end of `call`.
  bool write_call(std::string_view& call);

  // Calls `take` with the sender and the bytes of each record that has come.
  template <class Take>
  void read(const Take& take) {
    if (is_in_forked_child_) return;
    bool any = false;
    any_used_ring([&](DirectRing& ring) {
      ring.read([&](std::string_view record) {
        any = true;
        ++direct_streak_;
        take_in_turn(record, take);
      });
      return false;
    });
    // It may be what another thread is waiting for.
    if (any && Turn::needed) wire_->announce();
    Ring& ring = wire_->inbound;
    for (const uint64_t end = ring.written.load(std::memory_order_acquire); read_ != end;) {
      Record& record = *ring.at(read_);
      const std::string_view bytes(record.data(), record.size);
      direct_streak_ = 0;
      if (record.peer != Record::kGap) record.peer < 0 ? take(record.peer, bytes) : take_in_turn(bytes, take);
      ring.freed.store(read_ += Record::footprint(record.size), std::memory_order_release);
    }
  }

  Collectives collectives_setting() const { return joining_.collectives(); }
  bool is_on_this_host(int peer) { return peer == rank() || neighbours().include(peer); }

  // Null if another thread has it. There must be one.
  Stage* take_stage();
  // The proxy now has the stage, and news comes when it has cleared the wire's `staged`.
  void submit_stage();
  void give_back_stage();

  // The app has polled in vain, so the proxy should look for packets.
  void give_way();
  // The app may be about to compute. A proxy on the same core first gets to send what has been written, which
  // would otherwise stay here, with its receiver waiting, until the scheduler steps in.
  void hand_over() {
    if (wire_->sent != writer_.end()) let_proxy_send();
  }

  // One thread's wait for news.
  class Waiting {
   public:
    explicit Waiting(Conduit& conduit) : conduit_(conduit), wire_(*conduit.wire_) {}
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() {
      if (counted_) --wire_.waiters;
    }

    // Call it before looking for what is awaited.
    void note_news() {
      news_ = wire_.news;
      conduit_.ring_full_for_.reset();
    }
    // Until there has been more since. May return early.
    void pause();

   private:
    bool has_news() const { return wire_.news != news_ || conduit_.has_direct_record(); }
    bool spin(int times) const;
    bool yield_for(std::chrono::nanoseconds time) const;
    void sleep(std::chrono::nanoseconds most) const;
    void call_proxy();

    Conduit& conduit_;
    Wire& wire_;
    uint32_t news_ = 0;
    bool counted_ = false;
  };

 private:
  // The first bytes of each record between two ranks.
  struct Label {
    int32_t sender;
    uint32_t number;
  };
  struct Counts {
    uint32_t written = 0;
    uint32_t taken = 0;
  };

  int make_wire(uint32_t rank, uint32_t size) noexcept override;
  void add_neighbour(const ranks::Neighbour& neighbour, int wire) noexcept override;
  void open_rings() noexcept override;
  void close_rings() noexcept override;
  void clear_wire() noexcept override;

  // Whether `test` is true of one of the direct rings that have ever had a record.
  template <class Test>
  bool any_used_ring(const Test& test) const {
    for (size_t first = 0; first < direct_rings_.size(); first += 64) {
      for (uint64_t bits = wire_->direct.used[first / 64]; bits != 0; bits &= bits - 1) {
        if (test(direct_rings_[first + std::countr_zero(bits)])) return true;
      }
    }
    return false;
  }
  // Needs no Turn.
  bool has_direct_record() const {
    return any_used_ring([](DirectRing& ring) { return ring.has_record(); });
  }

  template <class Take>
  void take_in_turn(std::string_view record, const Take& take) {
    Label label;
    std::memcpy(&label, record.data(), sizeof label);
    record.remove_prefix(sizeof label);
    uint32_t& taken = counts_[label.sender].taken;
    if (label.number != taken) return keep_if_early(label, record);
    ++taken;
    take(label.sender, record);
    while (!early_.empty()) {
      const auto next = early_.extract({label.sender, taken});
      if (!next) break;
      ++taken;
      take(label.sender, next.mapped());
    }
  }
  void keep_if_early(const Label& label, std::string_view record);

  Neighbours& neighbours();
  bool waits_at_full_ring(Neighbours::Route& route, IfFull if_full);
  bool has_room(size_t size);
  template <class Fill>
  void write_to_proxy(int32_t peer, size_t size, const Fill& fill);
  void let_proxy_send();
  bool expects_direct() const;
  bool needs_no_proxy();

  static inline bool is_in_forked_child_ = false;

  Wire* wire_ = nullptr;
  std::span<DirectRing> direct_rings_;
  ranks::Joining joining_;
  RingWriter writer_;
  std::atomic<bool> writing_{false};  // Keeps clear_wire() and write_to_proxy() apart.
  uint64_t read_ = 0;

  enum class StageUser { nobody, program, checkpoint };
  Stage* stage_ = nullptr;
  std::atomic<StageUser> stage_user_{StageUser::nobody};

  std::vector<Counts> counts_;  // By rank.
  std::map<std::pair<int32_t, uint32_t>, std::string> early_;
  uint64_t direct_streak_ = 0;  // Records, in or out, since the last one through the proxy.
  uint32_t vain_polls_ = 0;
  // The shortest time for which a ring has been full, among those that a write has found so since
  // note_news().
  std::optional<std::chrono::nanoseconds> ring_full_for_;

  // The checkpoint thread makes new Neighbours, and offers them. The program's threads take them at their
  // next write, and only then free the old ones, in which they may have been stopped.
  std::unique_ptr<Neighbours> upcoming_;
  Neighbours* newest_ = nullptr;
  std::atomic<Neighbours*> offered_{nullptr};
  std::unique_ptr<Neighbours> in_use_;
};

}  // namespace hkc::mpi
