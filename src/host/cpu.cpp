#include "src/host/cpu.h"

namespace hkc::host {
namespace {

struct Feature {
  CpuWord word;
  unsigned bit;
  const char* name;
};

// Those that give user code instructions.
constexpr Feature kFeatures[] = {
    {k1c, 0, "sse3"},           {k1c, 1, "pclmulqdq"},
    {k1c, 9, "ssse3"},          {k1c, 12, "fma"},
    {k1c, 13, "cx16"},          {k1c, 19, "sse4_1"},
    {k1c, 20, "sse4_2"},        {k1c, 22, "movbe"},
    {k1c, 23, "popcnt"},        {k1c, 25, "aes"},
    {k1c, 27, "xsave"},         {k1c, 28, "avx"},
    {k1c, 29, "f16c"},          {k1c, 30, "rdrand"},
    {k7b, 3, "bmi1"},           {k7b, 5, "avx2"},
    {k7b, 8, "bmi2"},           {k7b, 11, "rtm"},
    {k7b, 16, "avx512f"},       {k7b, 17, "avx512dq"},
    {k7b, 18, "rdseed"},        {k7b, 19, "adx"},
    {k7b, 21, "avx512ifma"},    {k7b, 23, "clflushopt"},
    {k7b, 24, "clwb"},          {k7b, 28, "avx512cd"},
    {k7b, 29, "sha_ni"},        {k7b, 30, "avx512bw"},
    {k7b, 31, "avx512vl"},      {k7c, 1, "avx512vbmi"},
    {k7c, 5, "waitpkg"},        {k7c, 6, "avx512_vbmi2"},
    {k7c, 8, "gfni"},           {k7c, 9, "vaes"},
    {k7c, 10, "vpclmulqdq"},    {k7c, 11, "avx512_vnni"},
    {k7c, 12, "avx512_bitalg"}, {k7c, 14, "avx512_vpopcntdq"},
    {k7c, 22, "rdpid"},         {k7c, 27, "movdiri"},
    {k7c, 28, "movdir64b"},     {k7d, 8, "avx512_vp2intersect"},
    {k7d, 22, "amx_bf16"},      {k7d, 23, "avx512_fp16"},
    {k7d, 24, "amx_tile"},      {k7d, 25, "amx_int8"},
    {k71a, 4, "avx_vnni"},      {k71a, 5, "avx512_bf16"},
    {k71a, 21, "amx_fp16"},     {k71a, 23, "avx_ifma"},
    {k71d, 4, "avx_vnni_int8"}, {k71d, 19, "avx10"},
    {k71d, 21, "apx"},          {kExtC, 5, "lzcnt"},
    {kExtC, 6, "sse4a"},        {kExtC, 11, "xop"},
    {kExtC, 16, "fma4"},        {kStateA, 1, "xsavec"},
};

}  // namespace

Status check_cpu(const CpuRecord& saved, const CpuRecord& here) {
  const char* advice = "restart on the same kind of CPU, or a later one of the same maker";
  std::string missing;
  for (const Feature& feature : kFeatures) {
    if (has_feature(saved, feature.word, feature.bit) && !has_feature(here, feature.word, feature.bit)) {
      missing += std::string(missing.empty() ? "" : ", ") + feature.name;
    }
  }
  if (!missing.empty())
    return error("this CPU lacks {}, which the program may be using", missing).advise(advice);
  for (unsigned part = 2; part < 32; ++part) {
    const bool mpx = part == 3 || part == 4;  // Gone from Linux and from later CPUs, so never in use.
    if (!mpx && saves_part(saved, part) && saved.state_offsets[part] != here.state_offsets[part]) {
      return error("this CPU saves its registers in another layout (XSAVE part {})", part).advise(advice);
    }
  }
  return {};
}

}  // namespace hkc::host
