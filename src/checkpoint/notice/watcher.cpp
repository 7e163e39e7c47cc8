#include "src/checkpoint/notice/watcher.h"

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/base/process/orphan.h"
#include "src/base/settings/settings.h"

namespace hkc::checkpoint {

void Watcher::keep_running(const Channel& channel) {
  constexpr std::chrono::seconds kBetweenLooks{5};
  if (settings().watch.empty() || !channel.socket()) return;
  const auto now = std::chrono::steady_clock::now();
  const bool is_same_channel = channel.keys() == channel_keys_;
  if (is_same_channel && now < next_look_) return;
  next_look_ = now + kBetweenLooks;
  if (is_same_channel && Channel::reaches(control::Address::of(key_))) return;
  channel_keys_ = channel.keys();
  key_ = random_key();
  const Status started = start_orphan(
      {install_prefix() + "/libexec/hkc/hkc-watch", std::to_string(sys::own_pid()), settings().watch},
      {fmt::format("{}={}{}", kWatchKeysVariable, channel_keys_, key_)});
  if (!started && !std::exchange(has_warned_, true))
    log_warning("HKC_WATCH is not being run: {}", started.error().message());
}

}  // namespace hkc::checkpoint
