#include "tests/levels/rig/thread_peers.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "src/base/error.h"
#include "src/base/log.h"

namespace hkc::store {
namespace {

// Errors are swallowed on the way up, and this must not be.
void insist(bool holds, std::string_view otherwise) {
  if (holds) return;
  log_error("{}", otherwise);
  std::abort();
}

}  // namespace

World::World(uint32_t size) {
  for (uint32_t rank = 0; rank < size; ++rank) ranks_.emplace_back(*this, rank);
}

void World::each(const std::function<void(uint32_t)>& work) const {
  std::vector<std::jthread> threads;
  threads.reserve(size());
  for (uint32_t rank = 0; rank < size(); ++rank) threads.emplace_back([&work, rank] { work(rank); });
}

void World::end(uint64_t after_calls) {
  const std::lock_guard lock(mutex_);
  calls_left_ = after_calls;
  changed_.notify_all();
}

std::unique_lock<std::mutex> World::enter() {
  std::unique_lock lock(mutex_);
  if (calls_left_ > 0) --calls_left_;
  if (calls_left_ == 0) {
    changed_.notify_all();
    fail(error("the job is ending"));
  }
  return lock;
}

bool World::await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& ready) {
  insist(changed_.wait_for(lock, std::chrono::minutes(5), [&] { return calls_left_ == 0 || ready(); }),
         "the ranks are deadlocked");
  return calls_left_ != 0;
}

std::vector<std::string> World::Rank::all_gather(const std::string& mine) {
  std::unique_lock lock = world_.enter();
  std::map<uint32_t, std::string>& given = world_.gathers_[gathers_++];
  given[rank_] = mine;
  if (given.size() == size()) world_.changed_.notify_all();
  if (!world_.await(lock, [&] { return given.size() == size(); })) fail(error("the job is ending"));
  std::vector<std::string> all;
  all.reserve(size());
  for (const auto& [rank, bytes] : given) all.push_back(bytes);
  return all;
}

void World::Rank::exchange(std::span<const Send> sends, std::span<const Receive> receives) {
  std::unique_lock lock = world_.enter();
  std::deque<Letter> letters;
  for (const Send& send : sends) {
    insist(send.to != rank_ && !send.data.empty() && send.data.size() <= 1 << 20,
           "a message breaks the contract");
    world_.mail_[{rank_, send.to}].push_back(&letters.emplace_back(Letter{send.data}));
    world_.bytes_sent_ += send.data.size();
  }
  world_.changed_.notify_all();
  for (const Receive& receive : receives) {
    std::deque<Letter*>& box = world_.mail_[{receive.from, rank_}];
    if (!world_.await(lock, [&] { return !box.empty(); })) fail(error("the job is ending"));
    insist(box.front()->data.size() == receive.data.size(), "a message has the wrong size");
    std::memcpy(receive.data.data(), box.front()->data.data(), receive.data.size());
    box.front()->taken = true;
    box.pop_front();
    world_.changed_.notify_all();
  }
  if (!world_.await(lock, [&] { return std::ranges::all_of(letters, &Letter::taken); }))
    fail(error("the job is ending"));
}

}  // namespace hkc::store
