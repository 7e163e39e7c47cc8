// Libraries choose their code by CPUID once, and a stopped thread's vector registers lie in the CPU's own
// layout. So a restart needs a CPU that has all that the first one had.
#pragma once

#include "src/base/error.h"
#include "src/host/stopped/common/this_cpu.h"

namespace hkc::host {

// An error names what `here` lacks.
Status check_cpu(const CpuRecord& saved, const CpuRecord& here);

}  // namespace hkc::host
