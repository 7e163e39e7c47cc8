// One exported hook for each hooked row of the table. Free of cuda.h, which gives these names their real
// types.
#include "hijack/driver_exports.h"

#include "hijack/export.h"

using hkc::driver::Call;
using hkc::driver::Id;
using hkc::driver::StackWords;
using hkc::driver::Word;

#define HKC_PASS(name)
#define HKC_HOOK(name, ...)                                                                           \
  HKC_EXPORT __attribute__((no_sanitize("address"))) int name(Word a, Word b, Word c, Word d, Word e, \
                                                              Word f, StackWords s) {                 \
    Call call(Id::k_##name, {a, b, c, d, e, f, s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]});      \
    return hkc::hijack::enter(call, __builtin_return_address(0));                                     \
  }
#include "src/driver/entry_points.inc"

namespace hkc::hijack {

driver::AnyFunction hook_of(Id id) {
  static constexpr driver::AnyFunction kHooks[] = {
#define HKC_PASS(name) nullptr,
#define HKC_HOOK(name, ...) ::name,
#include "src/driver/entry_points.inc"
  };
  return kHooks[static_cast<size_t>(id)];
}

}  // namespace hkc::hijack
