#include "src/checkpoint/requests/patience.h"

#include <algorithm>

#include "src/base/settings/settings.h"

namespace hkc::checkpoint {

bool Patience::may_pass(const Request& request, const Error& obstacle, bool has_family) {
  return std::exchange(is_first_, false) || request.urgent || has_family ||
         obstacle.advice.starts_with("try again");
}

// A try may stop the program, so they grow rarer.
std::optional<Patience::Clock::time_point> Patience::next_try(const Request& request) {
  using namespace std::chrono_literals;
  const Clock::time_point now = Clock::now();
  if (request.urgent && !std::exchange(is_urgent_, true)) since_ = now;
  const Clock::time_point deadline = since_ + settings().patience;
  if (now >= deadline) return std::nullopt;
  return std::min(deadline, now + std::clamp<Clock::duration>((now - since_) / 2, 5ms, 500ms));
}

}  // namespace hkc::checkpoint
