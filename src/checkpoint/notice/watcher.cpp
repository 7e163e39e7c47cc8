#include "src/checkpoint/notice/watcher.h"

#include <unistd.h>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/base/process/orphan.h"
#include "src/base/settings/settings.h"
#include "src/host/stopped/common/new_environment.h"

namespace hkc::checkpoint {

Watcher::Watcher() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment_.emplace_back(*entry);
  }
}

// With the changes of `hkc-restart --env`.
std::vector<std::string> Watcher::helpers_environment() {
  std::vector<char*> entries(environment_.size() + host::count_environment_changes());
  char** end = entries.data();
  for (std::string& entry : environment_) *end++ = host::updated_entry(entry.data());
  end = host::append_added_entries({entries.data(), end}, end);
  std::vector<std::string> all{fmt::format("{}={}{}", kWatchKeysVariable, channel_keys_, key_)};
  for (const char* entry : std::span(entries.data(), end))
    all.push_back(std::string(kWatchEntryPrefix) + entry);
  return all;
}

void Watcher::keep_running(const Channel& channel, const std::string& start_folder) {
  constexpr std::chrono::seconds kBetweenLooks{5};
  if (settings().watch.empty() || !channel.socket()) return;
  const auto now = std::chrono::steady_clock::now();
  const bool is_same_channel = channel.keys() == channel_keys_;
  if (is_same_channel && now < next_look_) return;
  next_look_ = now + kBetweenLooks;
  if (is_same_channel && Channel::reaches(control::Address::of(key_))) return;
  channel_keys_ = channel.keys();
  key_ = random_key();
  const Status started = start_orphan({install_prefix() + "/libexec/hkc/hkc-watch",
                                       std::to_string(sys::own_pid()), start_folder, settings().watch},
                                      helpers_environment());
  if (!started && !std::exchange(has_warned_, true))
    log_warning("HKC_WATCH is not being run: {}", started.error().message());
}

}  // namespace hkc::checkpoint
