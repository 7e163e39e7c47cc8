// What the launcher gave the job. Whatever a thread has that differs from it is the job's own doing, and
// comes back at a restart. The rest is then hkc-restart's, so that a job can go on under another launcher.
#pragma once

#include <sys/resource.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "src/sys/mapped_vector.h"

namespace hkc::host {

struct Outset {
  uint64_t cpus = 0;         // These three are hashes.
  uint64_t credentials = 0;  // 0 if it has no privilege by which to change them.
  uint64_t confinement = 0;
  uint64_t filters = 0;
  uint64_t priority = 0;
  uint64_t policy = 0;
  uint64_t io_priority = 0;
  uint64_t is_only_user = 0;  // A restart has made a user namespace in which no other user has an id.
  std::array<uint32_t, RLIM_NLIMITS> limits{};  // Hashes too.
};

// The first call settles it. So make one before the app can change any of that.
const Outset& outset();
// On the first thread of a restarted process.
void renew_outset(bool will_drop_capabilities);
// The limit that the process has now is not the job's doing.
void note_launchers_limit(int resource);
// The app has shut itself in, in a way that the kernel does not show.
void note_hidden_confinement();

// The variable by which it outlives exec. The entry is NAME=VALUE, and always has the same address.
inline constexpr const char* kOutsetVariable = "_HKC_OUTSET";
const char* outset_entry();

// The calling thread's present values, as in an Outset.
uint64_t present_cpus();
uint64_t present_credentials(std::string_view status);
uint64_t present_confinement();
uint64_t present_filters();
uint64_t present_priority();
uint64_t present_policy();
uint64_t present_io_priority();
uint32_t present_limit(int resource);

// From a thread's "status". Before Linux 5.9 that is 1 for any number.
uint64_t filters_in(std::string_view status);
// What follows `key` on its line.
std::string_view status_field(std::string_view status, std::string_view key);
void read_own_status(sys::MappedVector<char>& status);

inline constexpr int kIoPriorityOfThread = 1;

}  // namespace hkc::host
