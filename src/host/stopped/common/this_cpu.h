// What the CPU offers a program. src/host/cpu.h says why that matters.
#pragma once

#include "src/host/records/process.h"

namespace hkc::host {

// The order of CpuRecord::features.
enum CpuWord { k1c, k7b, k7c, k7d, k71a, k71d, kExtC, kStateA };

inline bool has_feature(const CpuRecord& cpu, CpuWord word, unsigned bit) {
  return (cpu.features[word] >> bit) & 1U;
}
inline bool saves_part(const CpuRecord& cpu, unsigned part) { return (cpu.saved_state >> part) & 1U; }

CpuRecord this_cpu();
// The one of this process's first checkpoint, by which its libraries chose their code.
const CpuRecord& first_cpu();

}  // namespace hkc::host
