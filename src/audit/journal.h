// What a process under `hkc audit` writes down: one file in the audit's folder, of lines with tabs between
// fields.
//
//   From the hooks                               From CUPTI
//   gpu       SMS THREADS_PER_SM CTAS_PER_SM     cupti      FILE (or: no-cupti WHY)
//   plan      KERNEL FREEZE REASON               ran        KERNEL QUEUED START END CTAS THREADS GRAPH_LAUNCH
//   launched  KERNEL COUNT                       allocated  ADDRESS BYTES
//   hooked    ADDRESS BYTES                      dropped    COUNT
//   end
//
// KERNEL is the name that the GPU runs, so a variant's has its suffix, and it is empty where the hooks can't
// tell. Times are in nanoseconds, and 0 if unknown. `launched` and `end` come at exit. steps.h has more
// lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hkc::audit {

inline constexpr const char* kFolderVariable = "_HKC_AUDIT";
inline constexpr const char* kCuptiVariable = "_HKC_CUPTI";       // The library to load.
inline constexpr const char* kNoCuptiVariable = "_HKC_NO_CUPTI";  // If set, none is needed.

// If this process runs under `hkc audit`. Must come before the driver's cuInit.
void start_if_requested();

namespace detail {
inline bool started = false;
}
inline bool active() { return detail::started; }

struct HookedLaunch {
  std::string_view kernel;
  std::string_view freeze;  // "inflight", "cta" or "drain" for a variant, else "original".
  std::string_view reason;
  uint32_t multiprocessors = 0;
  uint32_t threads = 0;  // This and the next are the most for one multiprocessor.
  uint32_t ctas = 0;
};

// These need active().
void note_launch(const HookedLaunch& launch);
void note_allocation(uint64_t address, uint64_t bytes);
void note_lines(std::string_view lines);

// In nanoseconds of CLOCK_MONOTONIC, which all processes of the audit share.
uint64_t now();

}  // namespace hkc::audit
