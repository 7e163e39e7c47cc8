// HKC_WATCH: keeps an hkc-watch running beside a job's root. That helper runs the user's command, which so
// stays out of the job and its images, and reports a notice through the control channel.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "src/checkpoint/requests/channel.h"

namespace hkc::checkpoint {

// Holds, for the helper, the channel's keys and then the key of an address that it binds as a sign of life.
inline constexpr const char* kWatchKeysVariable = "_HKC_KEYS";
// Stands before each entry of the command's environment, so that none acts on the helper itself.
inline constexpr std::string_view kWatchEntryPrefix = "_HKC_PASS_";

class Watcher {
 public:
  // Notes the environment, before the program can change it or write its title over it.
  Watcher();

  // Call it now and then. A helper ends with its channel, so after a restart or an exec there is a new one.
  void keep_running(const Channel& channel, const std::string& start_folder);

 private:
  std::vector<std::string> helpers_environment();

  std::vector<std::string> environment_;
  std::string channel_keys_;
  std::string key_;
  std::chrono::steady_clock::time_point next_look_;
  bool has_warned_ = false;
};

}  // namespace hkc::checkpoint
