// The HKC_* settings. One table gives their parser, the flags of `hkc run` and the manual.
#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/base/log.h"

namespace hkc {

enum class FreezeMode { inflight, cta, drain };
enum class ManagedMemory { refuse, host };
enum class Sockets { refuse, reset };
enum class Compile { lazy, eager };
enum class DataPath { driver, direct };

struct Compression {
  enum class Mode { automatic, none, fixed };
  Mode mode = Mode::automatic;
  int level = 1;  // zstd's.
};

// Every how many checkpoints one goes to each storage level. 0: never.
struct Levels {
  unsigned local = 0;  // 1 whenever `partner` or `parity` is used.
  unsigned partner = 0;
  unsigned parity = 0;
  unsigned shared = 1;
};

struct Settings {
  std::string dir = "./hkc-images";  // Absolute in settings(), since the app may change its directory.
  int signal = SIGUSR1;
  std::chrono::milliseconds interval{0};  // 0: off.
  bool auto_interval = false;             // Then `interval` is 0.
  std::chrono::milliseconds mtbf{0};      // 0: estimated.
  std::string job;                        // Empty: the program was not started by `hkc run`.
  unsigned keep = 3;
  uint64_t max_bytes = 0;  // 0: no limit.
  bool exit = false;
  int exit_signal = 0;
  bool suspend_at_exit = false;
  bool rehearse = false;
  FreezeMode freeze = FreezeMode::inflight;
  bool tier_p = false;
  std::string failed_trials_dir;  // Empty: they are neither kept nor heeded.
  Compile compile = Compile::lazy;
  std::string cache_dir;  // Compiled variants. Empty: no cache.
  std::string skip;       // POSIX extended regular expression, already checked.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  Compression compress;
  unsigned incremental = 0;  // Deltas between two full images.
  Levels levels;
  std::string local_dir;
  std::optional<unsigned> local_keep;  // None: as `keep`.
  std::string node;                    // Empty: the host's name.
  unsigned group_size = 8;
  unsigned parities = 1;
  uint64_t flush_rate = 0;  // Bytes a second for each node. 0: no limit.
  DataPath data_path = DataPath::driver;
  ManagedMemory managed = ManagedMemory::refuse;
  Sockets sockets = Sockets::refuse;
  LogLevel log = LogLevel::info;
  std::string fault;  // "point:error" or "point:kill"; see fault.h.
};

// This process's settings, read from the environment at first use; a bad value ends the process with
// status 125. A restart may replace them, but the reference stays valid.
const Settings& settings();

// The exit status of hkc's own failures, and of an app that stopped once its image was safe.
inline constexpr int kExitFailure = 125;
inline constexpr int kExitCheckpointed = 75;

// Entries of the form NAME=VALUE.
using Assignments = std::vector<std::string>;

// The HKC_* entries of this process's environment.
Assignments setting_variables();

// `base` with `assignments` applied. An empty value changes nothing, and neither does an unknown name.
Result<Settings> apply_settings(Settings base, const Assignments& assignments);

// The built-in defaults, then the site's file, then `assignments`.
Result<Settings> load_settings(const Assignments& assignments);

void warn_of_unknown_settings(const Assignments& assignments);

// For a restarted process, before the app can call the driver again.
void replace_settings(const Settings& replacement);

}  // namespace hkc
