// Makes an op's handler out of a function of one lane's values: vectorised([](u32 a, u32 b) { return a + b;
// }). A bool, as an argument or as the result, is a predicate.
#pragma once

#include <type_traits>
#include <utility>

#include "softgpu/engine/run/warp.h"

namespace softgpu {

struct Lanewise {
  Op::Kind kind = Op::Kind::kMap;
  Handler portable = nullptr;
  Handler avx2 = nullptr;
  bool wide = false;  // The result.
};

namespace lanewise_detail {

template <class T>
using Cell = std::conditional_t<(sizeof(T) >= 4), T, s32>;

template <class T>
[[gnu::always_inline]] inline T from_cell(Cell<T> cell) {
  if constexpr (std::is_same_v<T, bool>) {
    return cell < 0;
  } else {
    return static_cast<T>(cell);
  }
}

template <class T>
[[gnu::always_inline]] inline Cell<T> to_cell(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? -1 : 0;
  } else {
    return value;  // NOLINT(bugprone-signed-char-misuse): an s8 is a number, and its sign must extend.
  }
}

template <class F, class Call, class Indices>
struct Handlers;

template <class F, class R, class... A, size_t... I>
struct Handlers<F, R (F::*)(A...) const, std::index_sequence<I...>> {
  static constexpr bool kWide = sizeof(R) == 8;

  [[gnu::always_inline]] static void map(Cell<R>* out, const Cell<A>*... in) {
    // A row is either the same as another or apart from it.
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
    for (u32 lane = 0; lane < kLanes; ++lane) out[lane] = to_cell<R>(F{}(from_cell<A>(in[lane])...));
  }

  [[gnu::flatten]] static void portable(Warp& warp, const Op& op, Mask, void* out) {
    map(static_cast<Cell<R>*>(out), warp.row<Cell<A>>(op.in[I])...);
  }

  [[gnu::flatten, gnu::target("avx2,fma")]] static void avx2(Warp& warp, const Op& op, Mask, void* out) {
    map(static_cast<Cell<R>*>(out), warp.row<Cell<A>>(op.in[I])...);
  }

  static void each(Mask lanes, Cell<R>* out, const Cell<A>*... in) {
    for_lanes(lanes, [&](u32 lane) { out[lane] = to_cell<R>(F{}(from_cell<A>(in[lane])...)); });
  }

  static void active_only(Warp& warp, const Op& op, Mask lanes, void*) {
    each(lanes, warp.row<Cell<R>>(op.out[0]), warp.row<Cell<A>>(op.in[I])...);
  }
};

template <class F, class R, class... A>
auto handlers_of(R (F::*call)(A...) const) -> Handlers<F, decltype(call), std::index_sequence_for<A...>>;

template <class F>
using HandlersOf = decltype(handlers_of(&F::operator()));

}  // namespace lanewise_detail

// For cheap, branch-free functions. They also see the junk in inactive lanes.
template <class F>
Lanewise vectorised(F) {
  using H = lanewise_detail::HandlersOf<F>;
  return {Op::Kind::kMap, H::portable, H::avx2, H::kWide};
}

// For the rest, which run for active lanes only.
template <class F>
Lanewise scalar(F) {
  using H = lanewise_detail::HandlersOf<F>;
  return {Op::Kind::kEffect, H::active_only, H::active_only, H::kWide};
}

// For functions that do not care about signs.
template <class Make>
Lanewise for_width(bool wide, Make make) {
  return wide ? make(u64{}) : make(u32{});
}

// The body of a kMap handler whose result is the same in every lane.
template <class T>
void broadcast(void* out, T value) {
  for (u32 lane = 0; lane < kLanes; ++lane) static_cast<T*>(out)[lane] = value;
}

}  // namespace softgpu
