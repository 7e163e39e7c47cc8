// Hooks as rows of a table, for the many functions that deal with files and children.
//
// On x86-64 all their arguments are words in registers, so one definition serves any of them. A row gives the
// function's name, its shape, and the handler that it shares with its kin:
//
//   HKC_WRAPPER(unlinkat, "dp", removes)
//
// The shape has a letter for each argument, by which the handler asks for it:
//
//   p  a path     d  the folder that the next path starts from     t  a symbolic link's target
//   f  a descriptor     b  a buffer     n  a length or count     @  an offset     o  flags
//   L  flags that may hold AT_SYMLINK_NOFOLLOW     -  anything else
//
// An l after the last argument marks a call that does not follow a symbolic link.
//
// Paths that have moved (src/history/moves) or hold virtual ids (src/ids) are replaced before the handler
// runs. A handler must hold nothing that needs unwinding, since the thread may be cancelled in the call.
#pragma once

#include <array>
#include <bit>
#include <string_view>

#include "hijack/libc/next.h"
#include "src/history/recorder/recorder.h"
#include "src/sys/syscall.h"

namespace hkc::hijack {

class Call;
using Words = std::array<long, 6>;

inline constexpr long kSystemCalls = 512;
inline constexpr long kNoSystemCall = -1;

// Only the app's files belong to the job.
enum class Caller : uint8_t { app, hkc, driver };
Caller caller_at(const void* return_address);
// Then hkc's own calls must not go on to the next definition (sanitizers.cpp).
inline constinit bool is_beside_sanitizer = false;

// It is one word, since the loader writes to every page of the hooks whenever a process starts.
class Shape {
 public:
  consteval Shape(const char* letters) {
    for (size_t index = 0; letters[index] != '\0'; ++index) letters_[index] = letters[index];
    if (letters_.back() != '\0') throw "a shape has at most seven letters";
  }

  std::string_view letters() const { return {letters_.data(), static_cast<size_t>(place_of('\0') - 1)}; }
  // The first argument that has this letter, counted from 1. 0 if there is none.
  int place_of(char letter) const {
    constexpr uint64_t kOnes = 0x0101010101010101;
    const uint64_t differences = std::bit_cast<uint64_t>(letters_) ^ (kOnes * letter);
    // The lowest of these bits is the top one of the first byte that is zero.
    const uint64_t zeros = (differences - kOnes) & ~differences & (kOnes << 7);
    return zeros == 0 ? 0 : std::countr_zero(zeros) / 8 + 1;
  }

 private:
  std::array<char, 8> letters_{};
};

struct Hook {
  Shape shape;
  long (*handler)(Call&);
  // The system call that does the same as the function. It stands in where this libc lacks the function.
  long number;
  Next<long(long, ...)> next;

  // At load.
  void prepare();
  // Runs the handler for a call from the code at `caller`.
  long run(const void* caller, const Words& words);
};

// A call that has reached a hook.
class Call {
 public:
  Call(Hook& hook, const Words& words, Caller caller, bool is_raw)
      : hook_(hook), words_(words), caller_(caller), is_raw_(is_raw) {}

  bool is_apps() const { return caller_ == Caller::app; }
  bool is_hkcs() const { return caller_ == Caller::hkc; }
  // Whether this libc has the function.
  bool has_function() const { return hook_.next.find() != nullptr; }

  long number() const { return hook_.number; }
  std::string_view letters() const { return hook_.shape.letters(); }
  const Words& words() const { return words_; }

  template <class T>
  T argument(size_t index) const {
    return (T)words_[index];
  }
  template <class T>
  void set_argument(size_t index, T value) {
    words_[index] = (long)value;
  }
  template <class T>
  T get(char letter, T absent = {}) const {
    const int place = hook_.shape.place_of(letter);
    return place == 0 ? absent : argument<T>(place - 1);
  }
  template <class T>
  void set(char letter, T value) {
    set_argument(hook_.shape.place_of(letter) - 1, value);
  }
  bool has(char letter) const { return hook_.shape.place_of(letter) != 0; }
  int fd() const { return get<int>('f', -1); }
  // The first or second path.
  history::At path(int which = 0) const;

  // Makes the call. If the function returns an int, only the lower half counts.
  long operator()() const;
  // Handles the call.
  long run() {
    return hook_.shape.place_of('p') != 0 && !is_hkcs() ? run_with_paths() : hook_.handler(*this);
  }
  // Goes through another hook in its place.
  long forward_to(Hook& other, const Words& words) const { return Call(other, words, caller_, false).run(); }

  // Calls `make`, which returns less than 0 for a failure, and has the history record `change` around it.
  template <class Make>
  long recorded(const history::Change& change, const Make& make) const {
    return is_apps() ? record(change, make) : make();
  }
  // The same for a function that returns an int.
  int recorded(const history::Change& change) const {
    return recorded(change, [this] { return static_cast<int>((*this)()); });
  }

  template <class Make>
  static long record(const history::Change& change, const Make& make) {
    for (const int before = errno;; errno = before) {
      history::begin(change);
      const long result = make();
      if (!history::end(result) || result >= 0) return result;
    }
  }

 private:
  bool follows_links() const;
  long run_with_paths();
  long run_with_real_ids();
  long run_with_moved_paths();

  Hook& hook_;
  Words words_;
  Caller caller_;
  bool is_raw_;
};

// These are inline because each frame that a system call returns through costs a mispredicted branch.
[[gnu::always_inline]] inline long Hook::run(const void* caller, const Words& words) {
  const Caller who = caller_at(caller);
  return Call(*this, words, who, who == Caller::hkc && is_beside_sanitizer && number != kNoSystemCall).run();
}

[[gnu::always_inline]] inline long Call::operator()() const {
  const auto [a, b, c, d, e, f] = words_;
  if (is_raw_ || (hook_.number != kNoSystemCall && !hook_.next.find()))
    return from_raw(sys::call(hook_.number, a, b, c, d, e, f));
  return hook_.next(a, b, c, d, e, f);
}

// The handler of a call that only has to follow moves.
inline long looks_up(Call& call) { return call(); }

}  // namespace hkc::hijack

#define HKC_HOOK_ROW(name, version, number, shape, handler)                                  \
  constinit Hook hook_##name{shape, handler, number, Next<long(long, ...)>(#name, version)}; \
  [[gnu::constructor(101)]] static void prepare_##name() { hook_##name.prepare(); }          \
  HKC_ALIAS(name, name)

// Another name for the function of an earlier row.
#define HKC_ALIAS(alias, name)                                                    \
  HKC_EXPORT long export_##alias(long, long, long, long, long, long) asm(#alias); \
  long export_##alias(long a, long b, long c, long d, long e, long f) {           \
    return hook_##name.run(__builtin_return_address(0), {a, b, c, d, e, f});      \
  }

// A function that takes the arguments of the system call with its name. syscall() reaches the handler too.
#define HKC_WRAPPER(name, shape, handler) HKC_HOOK_ROW(name, nullptr, SYS_##name, shape, handler)
#define HKC_WRAPPER_OF(name, number, shape, handler) HKC_HOOK_ROW(name, nullptr, number, shape, handler)
// A function with no such system call.
#define HKC_FUNCTION(name, shape, handler) HKC_HOOK_ROW(name, nullptr, kNoSystemCall, shape, handler)
// One that libc has in several versions, or only for old programs.
#define HKC_FUNCTION_OF(version, name, shape, handler) \
  HKC_HOOK_ROW(name, version, kNoSystemCall, shape, handler)
// A system call with no such function.
#define HKC_SYSTEM_CALL(name, number, shape, handler)                                     \
  constinit Hook raw_hook_##name{shape, handler, number, Next<long(long, ...)>(nullptr)}; \
  [[gnu::constructor(101)]] static void prepare_raw_##name() { raw_hook_##name.prepare(); }
// A function that only makes the system call of its name.
#define HKC_DIRECT(name, shape, handler)                                                  \
  constinit Hook hook_##name{shape, handler, SYS_##name, Next<long(long, ...)>(nullptr)}; \
  [[gnu::constructor(101)]] static void prepare_##name() { hook_##name.prepare(); }       \
  HKC_ALIAS(name, name)
// One that its handler provides in full.
#define HKC_OWN(name, shape, handler)                                                        \
  constinit Hook hook_##name{shape, handler, kNoSystemCall, Next<long(long, ...)>(nullptr)}; \
  HKC_ALIAS(name, name)
