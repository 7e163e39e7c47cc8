#include "src/voting/device/turnstile.h"

#include <algorithm>

#include "src/base/settings/settings.h"
#include "src/cuda/registry/no_cancellation.h"

namespace hkc::voting {

bool Turnstile::enter_to_launch(const AwaitRest& await_rest) {
  const cuda::NoCancellation no_cancellation;
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return phase_ == Phase::open; });
    if (!orders_) {
      enter_phase(Phase::asking);
      continue;
    }
    if (!is_due()) break;
    const Rest rest = come_to_rest(lock, await_rest);
    // A checkpoint or a restart may have brought other orders meanwhile.
    enter_phase(rest == Rest::reached && is_due() ? Phase::stopped : Phase::open);
    if (rest == Rest::fault) return false;
    if (rest == Rest::not_in_time && !is_rerun()) {
      ++misses_;
      is_asked_ = false;
      orders_->stop_at.reset();
    }
  }
  ++launches_;
  ++inside_;
  return true;
}

// What still runs may be waiting for this very launch, and that can't be told from a long kernel. So the
// first run of a stretch gives up in time, and tries for longer at the next request.
Turnstile::Rest Turnstile::come_to_rest(std::unique_lock<std::mutex>& lock, const AwaitRest& await_rest) {
  using namespace std::chrono_literals;
  constexpr unsigned kMostDoublings = 16;
  std::optional<std::chrono::milliseconds> patience;
  if (!is_rerun()) {
    const std::chrono::milliseconds first = std::max(settings().patience, 100ms);
    patience = std::min(settings().timeout, first * (1U << std::min(misses_, kMostDoublings)));
  }
  for (const Phase phase : {Phase::draining, Phase::closing}) {
    enter_phase(phase);
    changed_.wait(lock, [&] { return phase == Phase::draining || inside_ == 0; });
    lock.unlock();
    const Rest rest = await_rest(patience);
    lock.lock();
    if (rest != Rest::reached) return rest;
  }
  return Rest::reached;
}

void Turnstile::enter() {
  const cuda::NoCancellation no_cancellation;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return phase_ != Phase::closing && phase_ != Phase::stopped; });
  ++inside_;
}

void Turnstile::enter_at_once(bool launches) {
  const std::lock_guard lock(mutex_);
  launches_ += launches ? 1 : 0;
  ++inside_;
}

void Turnstile::leave() {
  const std::lock_guard lock(mutex_);
  if (--inside_ == 0 && phase_ == Phase::closing) changed_.notify_all();
}

bool Turnstile::has_orders() const {
  const std::lock_guard lock(mutex_);
  return orders_.has_value();
}

bool Turnstile::awaits_first_orders() const {
  const std::lock_guard lock(mutex_);
  return phase_ == Phase::asking;
}

bool Turnstile::has_stopped() const {
  const std::lock_guard lock(mutex_);
  return phase_ == Phase::stopped;
}

uint64_t Turnstile::launches() const {
  const std::lock_guard lock(mutex_);
  return launches_;
}

bool Turnstile::ask_to_stop() {
  const std::lock_guard lock(mutex_);
  is_asked_ = orders_ && orders_->stops_on_request;
  return is_asked_ || is_rerun();
}

void Turnstile::follow(const Orders& orders, bool forget_request) {
  const std::lock_guard lock(mutex_);
  orders_ = orders;
  is_asked_ = is_asked_ && orders.stops_on_request && !forget_request;
  if (phase_ == Phase::asking || phase_ == Phase::stopped) enter_phase(Phase::open);
}

bool Turnstile::is_due() const { return orders_->stop_at ? launches_ >= *orders_->stop_at : is_asked_; }

void Turnstile::enter_phase(Phase phase) {
  phase_ = phase;
  changed_.notify_all();
  if (phase == Phase::asking || phase == Phase::stopped) wake_();
}

}  // namespace hkc::voting
