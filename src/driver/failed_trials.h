// The trials of `hkc doctor` that gave a wrong result, for each driver and type of GPU. The ways of freezing
// that they tried stay off there until the same trial passes.
//
// Each record is one empty file, named MACHINE.WAY.TRIAL. So there is no content to damage, and processes
// need no lock. Files with other names are left alone.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "src/base/error.h"

namespace hkc::driver {

// See docs/reference/freezing.md. Stopping in flight needs `cta`, and `cta` needs `variants`.
enum class WayOfFreezing { tier_t, tier_u, gathering, tier_p, cta, variants };

// "tier T".
std::string_view describe(WayOfFreezing way);

// What records are kept for. The library's file name tells apart the releases that share a CUDA version.
std::string machine_name(int driver_version, const std::string& driver_path, const std::string& gpu_name);

class FailedTrials {
 public:
  static constexpr size_t kMostRecords = 256;

  // With an empty `folder` nothing is kept, and nothing has failed.
  FailedTrials(std::string folder, const std::string& machine);

  // Cheap enough to ask for each kernel, so that a running program heeds a new record.
  std::set<WayOfFreezing> ways() const;
  // Beyond kMostRecords, the oldest records of other machines are deleted.
  Status remember(WayOfFreezing way, const std::string& trial) const;
  Status forget(WayOfFreezing way, const std::string& trial) const;

 private:
  std::string path_of(WayOfFreezing way, const std::string& trial) const;
  void delete_oldest() const;

  std::string folder_;
  std::string machine_;  // Hashed.
};

}  // namespace hkc::driver
