// Values as bytes, between two of hkc's processes on one machine.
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
  BytesOut& put_text(std::string_view text) {
    put(uint64_t{text.size()});
    bytes_ += text;
    return *this;
  }
  // A text for the caller to fill in.
  char* put_room(size_t size) {
    put(uint64_t{size});
    bytes_.resize(bytes_.size() + size);
    return bytes_.data() + bytes_.size() - size;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// fail()s at the end of the bytes, which must outlive it.
class BytesIn {
 public:
  explicit BytesIn(std::string_view bytes = {}) : rest_(bytes) {}

  template <class T>
  T get() {
    T value{};
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  std::string_view get_text() { return take(get<uint64_t>()); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) fail(error("a message between a rank and its proxy is cut short"));
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace hkc
