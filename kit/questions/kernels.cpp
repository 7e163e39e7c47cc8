// How the GPU runs the kinds of code that hkc adds to a kernel. These kernels are written to resemble
// variants; `run bench` times the real ones.
#include <algorithm>
#include <cmath>

#include "kit/questions/gpu.h"
#include "kit/questions/questions.h"
#include "src/driver/gpus.h"

namespace hkc::questions {
namespace {

// The odd lanes leave the inner loop at once, and ptxas has them wait at its end for the even ones. Those
// stop in the loop, and then wait for the odd ones to stop too, as they would at a variant's barrier. This
// wait has a bound, so that the answer "no" is not a hang. words[0] counts the lanes that have stopped, and
// words[1] those that saw all 32.
constexpr const char* kWaitingLanes = R"(
.visible .entry lanes(.param .u64 words, .param .u32 stop_at, .param .u32 rounds) {
  .reg .b32 %lane, %trips, %trip, %round, %rounds, %total, %stop_at, %x, %seen, %looks;
  .reg .b64 %words;
  .reg .pred %p;
  ld.param.u64 %words, [words]; cvta.to.global.u64 %words, %words;
  ld.param.u32 %stop_at, [stop_at]; ld.param.u32 %rounds, [rounds];
  mov.u32 %lane, %tid.x; and.b32 %x, %lane, 1; setp.eq.u32 %p, %x, 0; selp.u32 %trips, 1000000, 1, %p;
  mov.u32 %round, 0; mov.u32 %total, 0;
outer:
  .pragma "nounroll";
  mov.u32 %trip, 0;
inner:
  .pragma "nounroll";
  add.u32 %total, %total, 1; setp.ge.u32 %p, %total, %stop_at; @%p bra stopped;
  mad.lo.u32 %x, %x, 1664525, %lane;
  add.u32 %trip, %trip, 1; setp.lt.u32 %p, %trip, %trips; @%p bra inner;
  red.global.add.u32 [%words + 8], %x;
  add.u32 %round, %round, 1; setp.lt.u32 %p, %round, %rounds; @%p bra outer;
  ret;
stopped:
  red.global.add.u32 [%words], 1;
  mov.u32 %looks, 0;
look:
  .pragma "nounroll";
  ld.volatile.global.u32 %seen, [%words]; setp.eq.u32 %p, %seen, 32; @%p bra all_stopped;
  nanosleep.u32 1000;
  add.u32 %looks, %looks, 1; setp.lt.u32 %p, %looks, 20000; @%p bra look;
  ret;
all_stopped:
  red.global.add.u32 [%words + 4], 1;
  ret;
})";

// Never taken: the word that is read stays 0.
constexpr const char* kGate =
    "ld.volatile.global.u32 %word, [%stop]; setp.ne.u32 %p, %word, 0; bar.red.or.pred %p, 0, %p; @%p ret;";
constexpr const char* kPoll = "ld.volatile.global.u32 %word, [%stop]; setp.ne.u32 %p, %word, 0; @%p ret;";

// Each thread makes `strips` strips of 16 multiply-adds.
std::string strips_kernel(const char* at_start, const char* in_strip) {
  std::string strip;
  for (int i = 0; i < 16; ++i) strip += "mad.lo.u32 %x, %x, %x, %id; ";
  return fmt::format(R"(
.visible .entry strips(.param .u64 stop, .param .u64 out, .param .u32 count) {{
  .reg .b32 %id, %x, %i, %n, %word;
  .reg .b64 %stop, %out;
  .reg .pred %p;
  ld.param.u64 %stop, [stop]; cvta.to.global.u64 %stop, %stop;
  {}
  ld.param.u32 %n, [count]; mov.u32 %id, %tid.x; mov.u32 %x, %ctaid.x; mov.u32 %i, 0;
again:
  .pragma "nounroll";
  {} {}
  add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra again;
  ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out; mad.wide.u32 %out, %id, 4, %out;
  setp.eq.u32 %p, %x, 12345; @%p st.global.u32 [%out], %x;
  ret;
}})",
                     at_start, strip, in_strip);
}

CUdeviceptr zeroed_words(size_t count) {
  CUdeviceptr address = 0;
  HKC_MUST(cuMemAlloc_v2, &address, count * sizeof(uint32_t));
  HKC_MUST(cuMemsetD32_v2, address, 0, count);
  return address;
}

struct Shape {
  unsigned ctas = 1;
  unsigned strips = 1;
};

// The fastest of five launches of 256 threads a CTA, after one that loads the kernel.
double fastest_microseconds(CUfunction kernel, Shape shape, CUdeviceptr stop) {
  static CUdeviceptr out = zeroed_words(256);
  std::array<void*, 3> arguments{&stop, &out, &shape.strips};
  double fastest = HUGE_VAL;
  for (int round = 0; round < 6; ++round) {
    fastest = std::min(fastest, 1000 * milliseconds_of([&] {
                                  HKC_MUST(cuLaunchKernel, kernel, shape.ctas, 1, 1, 256, 1, 1, 0, nullptr,
                                           arguments.data(), nullptr);
                                  HKC_MUST(cuStreamSynchronize, nullptr);
                                }));
  }
  return fastest;
}

// Doubles `size` until a launch takes long enough for its own latency not to matter.
void grow(CUfunction kernel, Shape& shape, unsigned& size, CUdeviceptr stop) {
  while (size < 1U << 24 && fastest_microseconds(kernel, shape, stop) < 1000) size *= 2;
}

}  // namespace

void ask_about_waiting_lanes() {
  CUdeviceptr words = zeroed_words(3);
  uint32_t stop_at = 100;
  uint32_t rounds = 1000;
  std::array<void*, 3> arguments{&words, &stop_at, &rounds};
  HKC_MUST(cuLaunchKernel, load_kernel(kWaitingLanes, "lanes"), 1, 1, 1, 32, 1, 1, 0, nullptr,
           arguments.data(), nullptr);
  std::array<uint32_t, 2> counts{};
  HKC_MUST(cuMemcpyDtoH_v2, counts.data(), words, sizeof counts);
  say("{}: {} of 32 lanes stopped, and {} saw the whole warp stopped while they waited",
      counts[1] == 32 ? "yes" : "NO", counts[0], counts[1]);
}

void ask_about_gate_and_poll() {
  const CUdeviceptr on_device = zeroed_words(1);
  void* pinned = nullptr;
  CUdeviceptr on_host = 0;
  HKC_MUST(cuMemHostAlloc, &pinned, sizeof(uint32_t), CU_MEMHOSTALLOC_DEVICEMAP);
  *static_cast<uint32_t*>(pinned) = 0;
  HKC_MUST(cuMemHostGetDevicePointer_v2, &on_host, pinned, 0);
  CUfunction plain = load_kernel(strips_kernel("", ""), "strips");
  CUfunction gated = load_kernel(strips_kernel(kGate, ""), "strips");
  CUfunction polling = load_kernel(strips_kernel("", kPoll), "strips");
  const auto compare = [&](const char* what, CUfunction kernel, Shape shape, CUdeviceptr stop) {
    const double without = fastest_microseconds(plain, shape, stop);
    const double with = fastest_microseconds(kernel, shape, stop);
    say("{}, in a launch of {} CTAs with {} strips each: {:.1f} us against {:.1f} without, or {:.2f} times",
        what, shape.ctas, shape.strips, with, without, with / without);
  };
  Shape wide;
  compare("a gate", gated, wide, on_device);
  grow(plain, wide, wide.ctas, on_device);
  compare("a gate", gated, wide, on_device);

  Shape lone;
  grow(plain, lone, lone.strips, on_device);
  compare("a poll of device memory in each strip", polling, lone, on_device);
  compare("a poll of host memory in each strip", polling, lone, on_host);
  Shape full{8U * driver::gpu_attribute(0, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  grow(plain, full, full.strips, on_device);
  compare("a poll of device memory in each strip", polling, full, on_device);
}

}  // namespace hkc::questions
