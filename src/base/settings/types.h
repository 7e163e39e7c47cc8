// What the settings can say. table.cpp has their names, their defaults and their meaning.
#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/base/log.h"

namespace hkc {

enum class FreezeMode { inflight, cta, drain };
enum class ManagedMemory { refuse, host };
enum class Sockets { refuse, reset };
enum class Compile { lazy, eager };
enum class DataPath { driver, direct };
enum class ExitImage { delta, full };
enum class Collectives { automatic, fast, own, open_mpi };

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
  uint64_t max_bytes = 0;                       // 0: no limit.
  uint64_t history_limit = uint64_t{16} << 30;  // 0: no limit.
  std::vector<std::string> leave_alone;  // Names and paths. One with a minus in front is not left alone.
  uint64_t carry_limit = 256 << 20;      // 0: nothing is carried.
  bool exit = false;
  int exit_signal = 0;
  ExitImage exit_image = ExitImage::delta;
  std::chrono::milliseconds grace{0};  // 0: not known.
  std::string watch;                   // A command for the shell.
  bool suspend_at_exit = false;
  bool rehearse = false;
  FreezeMode freeze = FreezeMode::inflight;
  bool tier_p = false;
  std::string failed_trials_dir;  // Empty: they are neither kept nor heeded.
  Compile compile = Compile::lazy;
  std::string cache_dir;  // Compiled variants. Empty: no cache.
  std::string skip;       // POSIX extended regular expression, already checked.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  std::chrono::milliseconds patience = std::chrono::seconds(10);
  std::string expendable;  // Programs' names, with commas between them.
  bool steps = true;
  std::string spares;  // Hosts' names, with commas between them.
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
  bool io_uring = false;
  Collectives collectives = Collectives::automatic;
  LogLevel log = LogLevel::info;
  std::string fault;  // "point:error" or "point:kill"; see fault.h.
};

}  // namespace hkc
