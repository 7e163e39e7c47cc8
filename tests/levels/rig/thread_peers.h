// Ranks as threads. A send waits for its receive, as a large MPI message does, so a deadlock shows.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "src/store/levels/peers.h"

namespace hkc::store {

class World {
 public:
  explicit World(uint32_t size);

  uint32_t size() const { return ranks_.size(); }
  Peers& peers(uint32_t rank) { return ranks_[rank]; }
  // Calls `work` for every rank at once.
  void each(const std::function<void(uint32_t rank)>& work) const;
  // From now on, all calls fail(); or from the given count of calls on.
  void end(uint64_t after_calls = 0);
  uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  struct Letter {
    std::span<const std::byte> data;
    bool taken = false;
  };

  class Rank final : public Peers {
   public:
    Rank(World& world, uint32_t rank) : world_(world), rank_(rank) {}
    uint32_t rank() const override { return rank_; }
    uint32_t size() const override { return world_.size(); }
    std::vector<std::string> all_gather(const std::string& mine) override;
    void exchange(std::span<const Send> sends, std::span<const Receive> receives) override;

   private:
    World& world_;
    const uint32_t rank_;
    uint64_t gathers_ = 0;
  };

  std::unique_lock<std::mutex> enter();
  // False if the world has ended.
  bool await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& ready);

  std::deque<Rank> ranks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, std::map<uint32_t, std::string>> gathers_;
  std::map<std::pair<uint32_t, uint32_t>, std::deque<Letter*>> mail_;
  uint64_t calls_left_ = UINT64_MAX;
  uint64_t bytes_sent_ = 0;
};

}  // namespace hkc::store
