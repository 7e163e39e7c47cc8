// Records as bytes, for files and for messages between hkc's processes.
//
// A record is a struct that lists its members:
//
//   struct Pipe {
//     uint64_t id = 0;
//     std::string contents;
//
//     void fields(auto& io) { io(id, contents); }
//   };
//
// A member is an integer, an enumeration, a Hash, a string, another record, or a vector or an optional of any
// of these. An enumeration may declare last_value(), and higher numbers are then refused.
//
// Any record, nested or not, may gain members at its end. Those that older bytes lack keep their defaults.
// Bytes with members that this release doesn't know are refused, since ignoring one could restart a program
// wrongly. Never remove or reorder a member that has been released.
//
// encode() and decode() use the compact layout, which is the one for new kinds of record. Numbers are LEB128,
// and strings, lists and nested records start with their length.
//
// Format 1 stores some records in the fixed layout, where every number has 8 bytes and records have no
// length. hkc still writes those so, because a restarted process runs the library in its image, which reads
// them too. Such a record lists its original members with io.fixed(a, b), and later ones after that with
// io(c). If a later one anywhere in a value is not at its default, encode_fixed() appends the whole value in
// the compact layout.
//
// Encoding throws nothing and allocates only through std::string, so it may run while threads are stopped.
// Decoding fail()s.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "src/base/bytes.h"
#include "src/base/error.h"
#include "src/base/hash.h"

namespace hkc {

// The errno tells callers that the bytes are not damaged, only out of reach.
[[noreturn]] inline void fail_as_too_new(std::string_view subject) {
  fail({fmt::format("{} comes from a later release of hkc", subject), "use that release", ENOTSUP});
}

namespace codec {

enum class Layout { compact, fixed };

// Follows a value in the fixed layout, and introduces its compact copy.
inline constexpr std::string_view kCopyMark = "HKCMORE\n";

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

template <class T, class Io>
concept Record = requires(T& record, Io& io) { record.fields(io); };

class Encoder {
 public:
  explicit Encoder(Layout layout) : layout_(layout) {}

  // For a record's fields().
  void fixed(const auto&... members) { (put(members), ...); }
  void operator()(const auto&... members) {
    if (layout_ == Layout::compact) (put(members), ...);
  }

  // The outermost record needs no length.
  template <class T>
  void put_outermost(const T& value) {
    if constexpr (Record<T, Encoder>) {
      // fields() is not const, since it serves the Decoder too.
      const_cast<T&>(value).fields(*this);
      if (layout_ == Layout::fixed && later_members(value) != later_members(T{})) left_members_out_ = true;
    } else {
      put(value);
    }
  }
  bool left_members_out() const { return left_members_out_; }
  std::string take() { return out_.take(); }

 private:
  // Passes on only the members that the fixed layout lacks.
  struct LaterMembers {
    Encoder& compact;

    void fixed(const auto&...) {}
    void operator()(const auto&... members) { compact(members...); }
  };

  template <class T>
  static std::string later_members(const T& record) {
    Encoder compact(Layout::compact);
    LaterMembers later{compact};
    const_cast<T&>(record).fields(later);
    return compact.take();
  }

  void put(Number auto value) {
    auto number = static_cast<uint64_t>(value);
    if (layout_ == Layout::fixed) return static_cast<void>(out_.put(number));
    for (; number >= 0x80; number >>= 7) out_.put(static_cast<uint8_t>(number | 0x80));
    out_.put(static_cast<uint8_t>(number));
  }
  void put(const Hash& hash) { fixed(hash.low, hash.high); }
  void put(const std::string& text) {
    put(text.size());
    out_.append(text);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  void put(const Record<Encoder> auto& record) {
    if (layout_ == Layout::fixed) return put_outermost(record);
    Encoder inner(layout_);
    inner.put_outermost(record);
    put(inner.take());
  }

  const Layout layout_;
  BytesOut out_;
  bool left_members_out_ = false;
};

class Decoder {
 public:
  Decoder(Layout layout, BytesIn in) : layout_(layout), in_(in) {}

  // For a record's fields().
  void fixed(auto&... members) { (get(members), ...); }
  void operator()(auto&... members) {
    if (layout_ == Layout::compact) ((in_.rest().empty() ? void() : get(members)), ...);
  }

  template <class T>
  void get_outermost(T& value) {
    if constexpr (Record<T, Decoder>) {
      value.fields(*this);
    } else {
      get(value);
    }
    if (layout_ == Layout::compact && !in_.rest().empty()) fail_as_too_new(in_.subject());
  }
  std::string_view rest() const { return in_.rest(); }

 private:
  // A compact item may be one byte, so this bounds the memory that damaged bytes can claim. It is the
  // kernel's default limit on a process's descriptors, and far more than any other list holds.
  static constexpr uint64_t kLongestCompactList = 1 << 20;

  uint64_t number() {
    if (layout_ == Layout::fixed) return in_.get<uint64_t>();
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = in_.get<uint8_t>();
      in_.require(shift < 63 || byte <= 1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  template <Number T>
  void get(T& member) {
    const uint64_t value = number();
    if constexpr (requires { last_value(member); })
      in_.require(value <= static_cast<uint64_t>(last_value(member)));
    member = static_cast<T>(value);
    in_.require(static_cast<uint64_t>(member) == value);
  }
  void get(Hash& hash) { fixed(hash.low, hash.high); }
  void get(std::string& text) { text = in_.take(number()); }
  template <class T>
  void get(std::vector<T>& items) {
    const uint64_t count = number();
    in_.require(count <= in_.rest().size() && (layout_ == Layout::fixed || count <= kLongestCompactList));
    for (items.clear(); items.size() < count;) get(items.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& item) {
    bool present = false;
    get(present);
    item.reset();
    if (present) get(item.emplace());
  }
  void get(Record<Decoder> auto& record) {
    if (layout_ == Layout::fixed) return get_outermost(record);
    Decoder(layout_, BytesIn(in_.take(number()), in_.subject())).get_outermost(record);
  }

  const Layout layout_;
  BytesIn in_;
};

}  // namespace codec

std::string encode(const auto& value) {
  codec::Encoder encoder(codec::Layout::compact);
  encoder.put_outermost(value);
  return encoder.take();
}

// `subject` starts any error, as in "its manifest".
template <class T>
T decode(std::string_view bytes, std::string_view subject) {
  T value{};
  codec::Decoder(codec::Layout::compact, BytesIn(bytes, subject)).get_outermost(value);
  return value;
}

std::string encode_fixed(const auto& value) {
  codec::Encoder encoder(codec::Layout::fixed);
  encoder.put_outermost(value);
  std::string bytes = encoder.take();
  if (encoder.left_members_out()) bytes.append(codec::kCopyMark).append(encode(value));
  return bytes;
}

// As format 1 requires, it ignores any other bytes after the value.
template <class T>
T decode_fixed(std::string_view bytes, std::string_view subject) {
  T value{};
  codec::Decoder decoder(codec::Layout::fixed, BytesIn(bytes, subject));
  decoder.get_outermost(value);
  if (!decoder.rest().starts_with(codec::kCopyMark)) return value;
  return decode<T>(decoder.rest().substr(codec::kCopyMark.size()), subject);
}

}  // namespace hkc
