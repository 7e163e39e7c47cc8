#include "src/base/error.h"

#include <array>
#include <cstring>

namespace hkc {

std::string Error::message() const { return advice.empty() ? what : what + "; " + advice; }

Error Error::within(std::string_view context) const {
  return Error{std::string(context) + ": " + what, advice, os_error};
}

Error Error::advise(std::string text) const { return Error{what, std::move(text), os_error}; }

Error with_os_error(std::string_view what, int code) {
  std::array<char, 128> buffer{};
  return Error{fmt::format("{}: {}", what, strerror_r(code, buffer.data(), buffer.size())), "", code};
}

void fail(Error error) { throw Failure(std::move(error)); }

}  // namespace hkc
