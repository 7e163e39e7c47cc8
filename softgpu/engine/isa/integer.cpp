// Integer arithmetic.

#include <algorithm>
#include <limits>

#include "softgpu/engine/isa/common.h"

namespace softgpu {
namespace {

constexpr Row kCarry = warp_rows::at(warp_rows::kCarry);

enum class Half : u8 { kLow, kHigh, kWide };

s32 saturated(s64 value) {
  return std::clamp<s64>(value, std::numeric_limits<s32>::min(), std::numeric_limits<s32>::max());
}

Row saturating_sum(Builder& b, Row x, Row y) {
  return b.apply(scalar([](s32 p, s32 q) { return saturated(s64{p} + q); }), x, y);
}

Row difference(Builder& b, Row x, Row y) {
  return b.apply(for_width(x.wide, []<class T>(T) { return vectorised([](T p, T q) { return p - q; }); }), x,
                 y);
}

// Writes x + y or x - y, with the carry going in and coming out as the instruction says. A subtraction adds
// the complement, so its carry is set when there is no borrow. The manual has that the other way round, but
// nvcc's own 128-bit division follows a subc with an addc and expects this.
void write_with_carry(Instruction& in, Row x, Row y, bool subtract, bool carry_in, bool carry_out) {
  Builder& b = in.b;
  if (subtract) y = inverted(b, y);
  const Row carry = carry_in ? kCarry : b.constant(subtract ? 1 : 0);
  const auto overflow = []<class T>(T) {
    return vectorised([](T p, T q, u32 c) -> u32 { return (p > ~q) | ((p == ~q) & c); });
  };
  const auto total = []<class T>(T) {
    return vectorised([](T p, T q, u32 c) -> T { return p + q + (c & 1); });
  };
  const Row next_carry = carry_out ? b.apply(for_width(x.wide, overflow), x, y, carry) : Row{};
  in.write(b.apply(for_width(x.wide, total), x, y, carry));
  if (carry_out) b.copy(kCarry, next_carry);
}

template <bool kSubtract, bool kCarryIn>
void add_or_subtract(Instruction& in) {
  const Type type = in.take_integer_type();
  const Row x = in.read(1, type);
  const Row y = in.read(2, type);
  const bool carry_out = bits_of(type) >= 32 && in.take("cc");
  if (kCarryIn || carry_out) {
    write_with_carry(in, x, y, kSubtract, kCarryIn, carry_out);
  } else if (type == Type::s32 && in.take("sat")) {
    in.write(kSubtract ? in.b.apply(scalar([](s32 p, s32 q) { return saturated(s64{p} - q); }), x, y)
                       : saturating_sum(in.b, x, y));
  } else {
    in.write(kSubtract ? difference(in.b, x, y) : sum(in.b, x, y));
  }
}

Lanewise multiplier(Type type, Half half) {
  const bool is_signed = ptx::is_signed(type);
  if (half == Half::kLow || (half == Half::kWide && bits_of(type) == 16)) {
    return for_width(is_wide(type), []<class T>(T) { return vectorised([](T p, T q) { return p * q; }); });
  }
  if (half == Half::kWide) {
    if (is_wide(type)) unsupported("a 128-bit product");
    return is_signed ? vectorised([](s32 p, s32 q) { return s64{p} * q; })
                     : vectorised([](u32 p, u32 q) { return u64{p} * q; });
  }
  if (bits_of(type) == 16) return vectorised([](u32 p, u32 q) { return p * q >> 16; });
  if (is_wide(type)) {
    return is_signed ? scalar([](s64 p, s64 q) -> s64 { return __int128_t{p} * q >> 64; })
                     : scalar([](u64 p, u64 q) -> u64 { return __uint128_t{p} * q >> 64; });
  }
  return is_signed ? vectorised([](s32 p, s32 q) -> s32 { return s64{p} * q >> 32; })
                   : vectorised([](u32 p, u32 q) -> u32 { return u64{p} * q >> 32; });
}

Half take_half(Instruction& in) { return static_cast<Half>(in.require_any({"lo", "hi", "wide"})); }

Row product(Instruction& in, Type type, Half half) {
  const Row x = in.read_extended(1, type);
  return in.b.apply(multiplier(type, half), x, in.read_extended(2, type));
}

void mul(Instruction& in) {
  const Type type = in.take_integer_type();
  in.write(product(in, type, take_half(in)));
}

void write_sum_of_product(Instruction& in, Row made, bool may_saturate) {
  const Row addend = in.read(3, made.wide ? Type::b64 : Type::b32);
  in.write(may_saturate && in.take("sat") ? saturating_sum(in.b, made, addend) : sum(in.b, made, addend));
}

template <bool kCarryIn>
void mad(Instruction& in) {
  const Type type = in.take_integer_type();
  const Half half = take_half(in);
  const bool carry_out = bits_of(type) >= 32 && half != Half::kWide && in.take("cc");
  if (kCarryIn || carry_out) {
    const Row made = product(in, type, half);
    write_with_carry(in, made, in.read(3, type), false, kCarryIn, carry_out);
  } else if (half == Half::kLow && !is_wide(type)) {
    in.write(in.b.apply(vectorised([](u32 p, u32 q, u32 r) { return p * q + r; }), in.read(1, type),
                        in.read(2, type), in.read(3, type)));
  } else {
    write_sum_of_product(in, product(in, type, half), type == Type::s32 && half == Half::kHigh);
  }
}

template <bool kAdd>
void multiply24(Instruction& in) {
  const Type type = in.take_type({Type::u32, Type::s32});
  const bool high = in.require_any({"lo", "hi"}) == 1;
  const Lanewise multiply =
      type == Type::s32
          ? scalar([](s32 p, s32 q, u32 shift) -> u32 { return s64{p << 8 >> 8} * (q << 8 >> 8) >> shift; })
          : scalar(
                [](u32 p, u32 q, u32 shift) -> u32 { return u64{p & 0xffffff} * (q & 0xffffff) >> shift; });
  const Row made = in.b.apply(multiply, in.read(1, type), in.read(2, type), in.b.constant(high ? 16 : 0));
  if (kAdd) {
    write_sum_of_product(in, made, type == Type::s32 && high);
  } else {
    in.write(made);
  }
}

template <class Make>
Row binary(Instruction& in, Type type, Make make) {
  const Row x = in.read_extended(1, type);
  return in.b.apply(for_integer(type, make), x, in.read_extended(2, type));
}

template <class T>
T negated(T value) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(value));
}

// PTX leaves division by zero unspecified, and it must not trap.
void div(Instruction& in) {
  in.write(binary(in, in.take_integer_type(), []<class T>(T) {
    return scalar([](T p, T q) -> T {
      if (q == 0) return ~T{0};
      return std::is_signed_v<T> && q == ~T{0} ? negated(p) : p / q;
    });
  }));
}

void rem(Instruction& in) {
  in.write(binary(in, in.take_integer_type(), []<class T>(T) {
    return scalar([](T p, T q) -> T {
      if (q == 0) return ~T{0};
      return std::is_signed_v<T> && q == ~T{0} ? 0 : p % q;
    });
  }));
}

template <bool kMax>
void extreme(Instruction& in) {
  const Type type = in.take_integer_type();
  Row value = binary(in, type,
                     []<class T>(T) { return vectorised([](T p, T q) { return (p < q) == kMax ? q : p; }); });
  if (type == Type::s32 && in.take("relu"))
    value = in.b.apply(vectorised([](s32 p) { return p < 0 ? 0 : p; }), value);
  in.write(value);
}

void sad(Instruction& in) {
  const Type type = in.take_integer_type();
  const Row distance = binary(in, type, []<class T>(T) {
    using U = std::make_unsigned_t<T>;
    return scalar([](T p, T q) { return static_cast<U>(std::max(p, q)) - static_cast<U>(std::min(p, q)); });
  });
  in.write(sum(in.b, distance, in.read(3, type)));
}

void abs(Instruction& in) {
  const Type type = in.take_type({Type::s16, Type::s32, Type::s64});
  const auto make = []<class T>(T) {
    return vectorised([](std::make_signed_t<T> p) { return p < 0 ? negated(p) : p; });
  };
  in.write(in.b.apply(for_width(is_wide(type), make), in.read_extended(1, type)));
}

void neg(Instruction& in) {
  const Type type = in.take_type({Type::s16, Type::s32, Type::s64});
  in.write(difference(in.b, in.b.constant(0, is_wide(type)), in.read(1, type)));
}

// Bit 0 of `form` says that a's elements are signed, bit 1 that b's are, and bit 2 that dp2a takes b's upper
// half.
template <u32 kTerms>
u32 dot(u32 a, u32 b, u32 total, u32 form) {
  const auto element = [](u32 word, u32 index, u32 bits, bool is_signed) -> u32 {
    const u32 top = word << (32 - bits * (index + 1));
    return is_signed ? static_cast<s32>(top) >> (32 - bits) : top >> (32 - bits);
  };
  for (u32 i = 0; i < kTerms; ++i) {
    total +=
        element(a, i, 32 / kTerms, (form & 1) != 0) * element(b, i + (form >> 2) * 2, 8, (form & 2) != 0);
  }
  return total;
}

template <u32 kTerms>
void dot_product(Instruction& in) {
  u32 form = kTerms == 2 ? in.require_any({"lo", "hi"}) << 2 : 0;
  form |= in.require_any({"u32", "s32"});
  form |= in.require_any({"u32", "s32"}) << 1;
  in.write(in.b.apply(scalar([](u32 a, u32 b, u32 c, u32 f) { return dot<kTerms>(a, b, c, f); }),
                      in.read(1, Type::b32), in.read(2, Type::b32), in.read(3, Type::b32),
                      in.b.constant(form)));
}

constexpr Opcode kIntegerOpcodes[] = {
    {"add", add_or_subtract<false, false>},
    {"addc", add_or_subtract<false, true>},
    {"sub", add_or_subtract<true, false>},
    {"subc", add_or_subtract<true, true>},
    {"mul", mul},
    {"mad", mad<false>},
    {"madc", mad<true>},
    {"mul24", multiply24<false>},
    {"mad24", multiply24<true>},
    {"div", div},
    {"rem", rem},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"sad", sad},
    {"abs", abs},
    {"neg", neg},
    {"dp2a", dot_product<2>},
    {"dp4a", dot_product<4>},
};

}  // namespace

Opcodes integer_opcodes() { return kIntegerOpcodes; }

}  // namespace softgpu
