// The encoding of records. Integers are LEB128; strings, lists and structs start with their length.
//
// A struct lists its members in `fields`. Members are only ever added at the end: those that an older record
// lacks keep their defaults, and a record with members that this release doesn't know is rejected.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "src/base/error.h"

namespace hkc::host::files {

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

// Throws nothing, so it may run while threads are stopped.
class Encoder {
 public:
  template <class... Members>
  void operator()(Members&... members) {
    (put(members), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  template <Number T>
  void put(T number) {
    auto rest = static_cast<uint64_t>(number);
    for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
    bytes_ += static_cast<char>(rest);
  }
  void put(const std::string& text) {
    put(text.size());
    bytes_ += text;
  }
  template <class T>
  void put(std::vector<T>& list) {
    put(list.size());
    for (T& item : list) put(item);
  }
  template <class T>
    requires requires(T& record, Encoder& encoder) { record.fields(encoder); }
  void put(T& record) {
    Encoder inner;
    record.fields(inner);
    put(inner.bytes_);
  }

  std::string bytes_;
};

// Fails unless `sound`.
inline void require_sound(bool sound) {
  if (!sound) fail(error("the image's record of open files is damaged"));
}

[[noreturn]] inline void fail_as_too_new() {
  fail(error("the image's record of open files comes from a later release of hkc")
           .advise("restart with that one"));
}

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  template <class... Members>
  void operator()(Members&... members) {
    ((rest_.empty() ? void() : get(members)), ...);
    if (!rest_.empty()) fail_as_too_new();
  }

 private:
  // The kernel's default ceiling on a process's descriptors, and far more than any other list holds.
  static constexpr uint64_t kLongestList = 1 << 20;

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      require_sound(shift < 64 && !rest_.empty());
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }
  std::string_view bytes() {
    const uint64_t size = number();
    require_sound(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <Number T>
  void get(T& member) {
    const uint64_t value = number();
    member = static_cast<T>(value);
    require_sound(static_cast<uint64_t>(member) == value);
  }
  void get(std::string& text) { text = bytes(); }
  template <class T>
  void get(std::vector<T>& list) {
    const uint64_t count = number();
    require_sound(count <= kLongestList && count <= rest_.size());
    for (uint64_t i = 0; i < count; ++i) get(list.emplace_back());
  }
  template <class T>
    requires requires(T& record, Decoder& decoder) { record.fields(decoder); }
  void get(T& record) {
    Decoder inner(bytes());
    record.fields(inner);
  }

  std::string_view rest_;
};

template <class T>
std::string encode(T record) {
  Encoder encoder;
  record.fields(encoder);
  return encoder.take();
}

// Fails on bytes that encode() could not have made.
template <class T>
T decode(std::string_view bytes) {
  T record;
  Decoder decoder(bytes);
  record.fields(decoder);
  return record;
}

}  // namespace hkc::host::files
