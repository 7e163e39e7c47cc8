// libstdc++'s from_chars uses these two. Without its own, libhkc would make every process load libm.
#include <fpu_control.h>
#include <xmmintrin.h>

namespace {

// The values of FE_TONEAREST and its kin are these bits of the x87 control word. SSE has them higher up.
constexpr unsigned kRoundingBits = 0xc00;
constexpr unsigned kShiftForSse = 3;

}  // namespace

extern "C" int fegetround() noexcept {
  fpu_control_t word = 0;
  _FPU_GETCW(word);
  return static_cast<int>(word & kRoundingBits);
}

extern "C" int fesetround(int mode) noexcept {
  if ((mode & ~kRoundingBits) != 0) return 1;
  fpu_control_t word = 0;
  _FPU_GETCW(word);
  word = (word & ~kRoundingBits) | mode;
  _FPU_SETCW(word);
  _mm_setcsr((_mm_getcsr() & ~(kRoundingBits << kShiftForSse)) | mode << kShiftForSse);
  return 0;
}
