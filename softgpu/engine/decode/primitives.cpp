#include "softgpu/engine/decode/primitives.h"

namespace softgpu {

Row sum(Builder& b, Row x, Row y) {
  return b.apply(for_width(x.wide, []<class T>(T) { return vectorised([](T p, T q) { return p + q; }); }), x,
                 y);
}

Row inverted(Builder& b, Row value) {
  const auto make = []<class T>(T) { return vectorised([](T p, T q) { return p ^ q; }); };
  return b.apply(for_width(value.wide, make), value, b.constant(~u64{0}, value.wide));
}

void emit_poll(Builder& b) {
  b.emit(Op::Kind::kControl, [](Warp& warp, const Op&, Mask, void*) { warp.yield(); });
}

}  // namespace softgpu
