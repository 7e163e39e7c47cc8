// Cursors that write and read bytes as they lie in memory. codec.h builds records on them. A rank and its MPI
// proxy use them directly, to pass the arguments of calls with no copy or conversion.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "src/base/error.h"

namespace hkc {

class BytesOut {
 public:
  template <class T>
    requires std::is_trivially_copyable_v<T>
  BytesOut& put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
    return *this;
  }
  BytesOut& put_text(std::string_view text) { return put(uint64_t{text.size()}).append(text); }
  BytesOut& append(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }
  const std::string& bytes() const { return bytes_; }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// fail()s at the end of the bytes, with an error that starts with `subject`. Both must outlive it.
class BytesIn {
 public:
  explicit BytesIn(std::string_view bytes = {},
                   std::string_view subject = "a message between hkc's processes")
      : rest_(bytes), subject_(subject) {}

  template <class T>
  T get() {
    T value{};
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  std::string_view get_text() { return take(get<uint64_t>()); }
  std::string_view take(size_t size) {
    require(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  void require(bool sound) const {
    if (!sound) fail(error("{} is damaged or cut short", subject_));
  }

  std::string_view rest() const { return rest_; }
  std::string_view subject() const { return subject_; }

 private:
  std::string_view rest_;
  std::string_view subject_;
};

// Bytes as text, which can be an argument of a program.
inline std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

// Throws if the text is not hexadecimal.
inline std::string from_hex(const std::string& text) {
  std::string bytes;
  for (size_t at = 0; at < text.size(); at += 2)
    bytes += static_cast<char>(std::stoi(text.substr(at, 2), nullptr, 16));
  return bytes;
}

}  // namespace hkc
