// One call to the driver, as a value. One piece of code can thus forward, hold or change any of them.
//
//   call[arg::bytes]              an argument by the name that entry_points.inc gives it, with its own type
//   call.has(arg::stream)         whether this entry point has such an argument
//   call.set(arg::stream, other)  changes one
//   forward(call)                 makes the call (driver.h)
//
// This header is free of cuda.h, so that the exported hooks can include it. The names are in arguments.h.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "src/driver/entry_points.h"

namespace hkc::driver {

using Word = uint64_t;

// What the x86-64 ABI passes on the stack, after six integer arguments. No hooked call has more than these
// eight; one with fewer gets words of its caller's frame, which nobody looks at.
using StackWords = std::array<Word, 8>;

using AnyFunction = int (*)(Word, Word, Word, Word, Word, Word, StackWords);

// The name of an argument of type T.
template <class T>
struct Argument {
  uint8_t key;
};

namespace detail {

inline constexpr size_t kMostNames = 64;
inline constexpr uint8_t kAbsent = UINT8_MAX;

// Where one entry point has the argument of each name.
using Positions = std::array<uint8_t, kMostNames>;
extern const std::array<Positions, kEntryPoints> kPositions;

}  // namespace detail

class Call {
 public:
  using Words = std::array<Word, 6 + std::tuple_size_v<StackWords>>;

  Call() = default;
  // For the hooks, which know no types. Others make a call with HKC_CALL (driver.h).
  Call(Id id, const Words& words) : id_(id), words_(words) {}

  Id id() const { return id_; }
  const EntryPoint& entry() const { return entry_point(id_); }
  // Whether it calls `id`, or the per-thread form of `id`.
  bool is(Id id) const { return plain_form(id_) == id; }

  template <class T>
  bool has(Argument<T> name) const {
    return position(name.key) != detail::kAbsent;
  }

  // Throws std::out_of_range unless the call has() the argument.
  template <class T>
  T operator[](Argument<T> name) const {
    T value;  // The upper bytes of a word that holds a narrower argument are junk.
    std::memcpy(&value, &words_.at(position(name.key)), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }

  template <class T>
  T get_or(Argument<T> name, std::type_identity_t<T> otherwise) const {
    return has(name) ? (*this)[name] : otherwise;
  }

  template <class T>
  void set(Argument<T> name, std::type_identity_t<T> value) {
    words_.at(position(name.key)) = to_word(value);
  }

  int pass_to(AnyFunction function) const {
    const Words& w = words_;
    return function(w[0], w[1], w[2], w[3], w[4], w[5], {w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13]});
  }

  template <class T>
  static Word to_word(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<Word>(value);
    } else {
      return static_cast<Word>(value);
    }
  }

 private:
  size_t position(uint8_t key) const { return detail::kPositions[static_cast<size_t>(id_)][key]; }

  Id id_{};
  Words words_{};
};

}  // namespace hkc::driver
