#include "src/host/stopped/common/this_cpu.h"

#include <cpuid.h>

#include <array>
#include <optional>

namespace hkc::host {
namespace {

constexpr unsigned kStateLeaf = 0xd;

// eax, ebx, ecx, edx; zeros for a leaf that the CPU lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf = 0) {
  std::array<unsigned, 4> r = {};
  __get_cpuid_count(leaf, subleaf, &r[0], &r[1], &r[2], &r[3]);
  return r;
}

constinit std::optional<CpuRecord> first_cpu_record;

}  // namespace

CpuRecord this_cpu() {
  const auto leaf7 = cpuid(7);
  const auto leaf71 = cpuid(7, 1);
  CpuRecord cpu{{cpuid(1)[2], leaf7[1], leaf7[2], leaf7[3], leaf71[0], leaf71[3], cpuid(0x80000001)[2],
                 cpuid(kStateLeaf, 1)[0]}};
  if (!has_feature(cpu, k1c, 27)) return cpu;
  uint32_t low = 0;
  asm("xgetbv" : "=a"(low) : "c"(0) : "edx");
  cpu.saved_state = low;
  for (unsigned part = 2; part < 32; ++part) {
    if (saves_part(cpu, part)) cpu.state_offsets[part] = cpuid(kStateLeaf, part)[1];
  }
  return cpu;
}

const CpuRecord& first_cpu() {
  if (!first_cpu_record) first_cpu_record = this_cpu();
  return *first_cpu_record;
}

}  // namespace hkc::host
