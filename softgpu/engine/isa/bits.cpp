// Logic, shifts and bit fields.

#include <algorithm>

#include "softgpu/engine/isa/common.h"

namespace softgpu {
namespace {

constexpr u32 kNotFound = ~u32{0};

template <class T>
constexpr u32 kBits = 8 * sizeof(T);

template <class T>
T low_bits(u32 count) {
  using U = std::make_unsigned_t<T>;
  return count >= kBits<T> ? ~U{0} : (U{1} << count) - 1;
}

Type take_logic_type(Instruction& in) { return in.take_type({Type::pred, Type::b16, Type::b32, Type::b64}); }
Type take_word_type(Instruction& in) { return in.take_type({Type::b32, Type::b64}); }
Type take_number_type(Instruction& in) { return in.take_type({Type::u32, Type::u64, Type::s32, Type::s64}); }
Row word(Instruction& in, size_t index) { return in.read(index, Type::b32); }

template <Logic kLogic>
void logic(Instruction& in) {
  const Type type = take_logic_type(in);
  in.write(combined(in.b, kLogic, in.read(1, type), in.read(2, type)));
}

void logical_not(Instruction& in) { in.write(inverted(in.b, in.read(1, take_logic_type(in)))); }

void cnot(Instruction& in) {
  const Type type = in.take_integer_type();
  const auto make = []<class T>(T) { return scalar([](T a) -> T { return a == 0; }); };
  in.write(in.b.apply(for_width(is_wide(type), make), in.read_extended(1, type)));
}

void lop3(Instruction& in) {
  in.take_type({Type::b32});
  const Lanewise look_up = vectorised([](u32 a, u32 b, u32 c, u32 table) {
    const auto entry = [&](u32 index) { return -(table >> index & 1); };
    const auto pick = [](u32 bit, u32 if_set, u32 if_clear) { return (bit & if_set) | (~bit & if_clear); };
    const auto half = [&](u32 first) {
      return pick(b, pick(c, entry(first + 3), entry(first + 2)), pick(c, entry(first + 1), entry(first)));
    };
    return pick(a, half(4), half(0));
  });
  in.write(in.b.apply(look_up, word(in, 1), word(in, 2), word(in, 3), in.b.constant(in.immediate(4))));
}

template <bool kLeft, class T>
T shifted(T value, T amount) {
  const auto count = static_cast<std::make_unsigned_t<T>>(amount);
  if constexpr (std::is_signed_v<T>) {
    return value >> (count < kBits<T> ? count : kBits<T> - 1);
  } else {
    const T kept = count < kBits<T> ? ~T{0} : 0;
    return (kLeft ? value << (count % kBits<T>) : value >> (count % kBits<T>)) & kept;
  }
}

template <bool kLeft>
void shift(Instruction& in) {
  const Type named = in.take_integer_type();
  const Type type = kLeft ? (is_wide(named) ? Type::b64 : Type::b32) : named;
  const Row value = in.read_extended(1, type);
  const Operand& amount = in.operand(2);
  Row count;
  if (amount.kind == Operand::Kind::integer) {
    count = in.b.constant(static_cast<u32>(amount.value), value.wide);
  } else {
    count = value.wide ? in.b.widened(word(in, 2), false) : word(in, 2);
  }
  const auto make = []<class T>(T) { return vectorised([](T a, T n) { return shifted<kLeft>(a, n); }); };
  in.write(in.b.apply(kLeft ? for_width(value.wide, make) : for_integer(type, make), value, count));
}

// Whether a count saturates at 32, or is taken modulo 32.
Row take_limited_count(Instruction& in, size_t index, bool clamp) {
  return in.b.apply(
      clamp ? vectorised([](u32 n) { return n < 32 ? n : 32; }) : vectorised([](u32 n) { return n % 32; }),
      word(in, index));
}

bool take_clamp(Instruction& in) { return in.require_any({"wrap", "clamp"}) == 1; }

void shf(Instruction& in) {
  in.take_type({Type::b32});
  const Lanewise funnel = in.require_any({"l", "r"}) == 0
                              ? vectorised([](u32 low, u32 high, u32 n) {
                                  return shifted<true>(high, n) | shifted<false>(low, 32 - n);
                                })
                              : vectorised([](u32 low, u32 high, u32 n) {
                                  return shifted<false>(low, n) | shifted<true>(high, 32 - n);
                                });
  in.write(in.b.apply(funnel, word(in, 1), word(in, 2), take_limited_count(in, 3, take_clamp(in))));
}

void bmsk(Instruction& in) {
  in.take_type({Type::b32});
  const bool clamp = take_clamp(in);
  const Row start = take_limited_count(in, 1, clamp);
  in.write(in.b.apply(scalar([](u32 from, u32 length) { return shifted<true>(low_bits<u32>(length), from); }),
                      start, take_limited_count(in, 2, clamp)));
}

template <class T>
T extracted(T value, u32 position, u32 length) {
  if (length == 0) return 0;
  const T field = shifted<false, T>(value, position);
  const T mask = low_bits<T>(length);
  const bool negative = std::is_signed_v<T> && (field >> (std::min(length, kBits<T>) - 1) & 1) != 0;
  return negative ? field | ~mask : field & mask;
}

Lanewise extractor(Type type) {
  return for_integer(type, []<class T>(T) {
    return scalar([](T a, u32 position, u32 length) { return extracted(a, position & 0xff, length & 0xff); });
  });
}

void bfe(Instruction& in) {
  const Type type = take_number_type(in);
  in.write(in.b.apply(extractor(type), in.read(1, type), word(in, 2), word(in, 3)));
}

void szext(Instruction& in) {
  const Type type = in.take_type({Type::u32, Type::s32});
  in.write(
      in.b.apply(extractor(type), word(in, 1), in.b.constant(0), take_limited_count(in, 2, take_clamp(in))));
}

void bfi(Instruction& in) {
  const Type type = take_word_type(in);
  const auto make = []<class T>(T) {
    return scalar([](T field, T into, u32 position, u32 length) {
      const T mask = shifted<true, T>(low_bits<T>(length & 0xff), position & 0xff);
      return (into & ~mask) | (shifted<true, T>(field, position & 0xff) & mask);
    });
  };
  in.write(in.b.apply(for_width(is_wide(type), make), in.read(1, type), in.read(2, type), word(in, 3),
                      word(in, 4)));
}

template <class Make>
void of_word(Instruction& in, Make make) {
  const Type type = take_word_type(in);
  in.write(in.b.apply(for_width(is_wide(type), make), in.read(1, type)));
}

void popc(Instruction& in) {
  of_word(in, []<class T>(T) { return vectorised([](T a) -> u32 { return std::popcount(a); }); });
}

void clz(Instruction& in) {
  of_word(in, []<class T>(T) { return scalar([](T a) -> u32 { return std::countl_zero(a); }); });
}

u64 reversed(u64 bits) {
  bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
  bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
  bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
  return __builtin_bswap64(bits);
}

void brev(Instruction& in) {
  of_word(in, []<class T>(T) { return scalar([](T a) -> T { return reversed(a) >> (64 - kBits<T>); }); });
}

void bfind(Instruction& in) {
  const Type type = take_number_type(in);
  const auto make = []<class T>(T) {
    return scalar([](T a, u32 as_shift) -> u32 {
      const auto bits = static_cast<std::make_unsigned_t<T>>(std::cmp_less(a, 0) ? ~a : a);
      if (bits == 0) return kNotFound;
      return as_shift != 0 ? std::countl_zero(bits) : std::bit_width(bits) - 1;
    });
  };
  in.write(in.b.apply(for_integer(type, make), in.read(1, type), in.b.constant(in.take("shiftamt"))));
}

u32 nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : kNotFound;
  const s32 step = offset > 0 ? 1 : -1;
  for (u32 position = base; position < 32; position += step) {
    if ((mask >> position & 1) == 0) continue;
    offset -= step;
    if (offset == 0) return position;
  }
  return kNotFound;
}

void fns(Instruction& in) {
  in.take_type({Type::b32});
  in.write(in.b.apply(scalar([](u32 mask, u32 base, s32 offset) { return nth_set_bit(mask, base, offset); }),
                      word(in, 1), word(in, 2), word(in, 3)));
}

u32 permuted(u32 a, u32 b, u32 selectors) {
  const u64 bytes = u64{b} << 32 | a;
  u32 result = 0;
  for (u32 i = 0; i < 4; ++i, selectors >>= 4) {
    const u32 byte = bytes >> 8 * (selectors & 7) & 0xff;
    result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

void prmt(Instruction& in) {
  // For each mode, the selectors that stand for c = 3, 2, 1 and 0.
  constexpr u64 kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670, 0x3333'2222'1111'0000,
                            0x3333'3222'3211'3210, 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  in.take_type({Type::b32});
  Row selectors = word(in, 3);
  if (const auto mode = in.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"})) {
    selectors = in.b.apply(scalar([](u64 table, u32 c) -> u32 { return table >> 16 * (c & 3); }),
                           in.b.constant(kModes[*mode], true), selectors);
  }
  in.write(in.b.apply(scalar([](u32 a, u32 b, u32 c) { return permuted(a, b, c); }), word(in, 1), word(in, 2),
                      selectors));
}

constexpr Opcode kBitOpcodes[] = {
    {"and", logic<Logic::kAnd>},
    {"or", logic<Logic::kOr>},
    {"xor", logic<Logic::kXor>},
    {"not", logical_not},
    {"shl", shift<true>},
    {"shr", shift<false>},
    {"cnot", cnot},
    {"lop3", lop3},
    {"shf", shf},
    {"bmsk", bmsk},
    {"bfe", bfe},
    {"szext", szext},
    {"bfi", bfi},
    {"popc", popc},
    {"clz", clz},
    {"brev", brev},
    {"bfind", bfind},
    {"fns", fns},
    {"prmt", prmt},
};

}  // namespace

Opcodes bit_opcodes() { return kBitOpcodes; }

Row combined(Builder& b, Logic logic, Row x, Row y) {
  const auto make = [&]<class T>(T) {
    if (logic == Logic::kAnd) return vectorised([](T p, T q) { return p & q; });
    if (logic == Logic::kOr) return vectorised([](T p, T q) { return p | q; });
    return vectorised([](T p, T q) { return p ^ q; });
  };
  return b.apply(for_width(x.wide, make), x, y);
}

}  // namespace softgpu
