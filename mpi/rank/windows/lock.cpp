#include "mpi/rank/windows/lock.h"

#include <algorithm>

namespace hkc::mpi {
namespace {

constexpr std::chrono::milliseconds kPatienceBehindExclusive{20};

}  // namespace

bool WindowLock::take(int origin, bool exclusive) {
  auto place = std::ranges::find(waiters_, origin, &Waiter::origin);
  if (place == waiters_.end()) place = waiters_.insert(place, {origin, exclusive, Clock::now()});
  const auto may_pass = [&] {
    return std::none_of(waiters_.begin(), place, [](const Waiter& each) { return each.exclusive; }) ||
           Clock::now() - place->since > kPatienceBehindExclusive;
  };
  if (exclusive ? holders_ != 0 || place != waiters_.begin() : holders_ == kExclusive || !may_pass())
    return false;
  waiters_.erase(place);
  holders_ = exclusive ? kExclusive : holders_ + 1;
  return true;
}

bool WindowLock::try_shared() {
  if (holders_ == kExclusive || !waiters_.empty()) return false;
  ++holders_;
  return true;
}

}  // namespace hkc::mpi
