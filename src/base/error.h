// Errors are values. Between parts they travel in a Result; inside one, value() and fail() may unwind to
// the attempt() at the part's entry point, which turns them back into a Result.
#pragma once

#include <cerrno>
#include <exception>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "src/base/format.h"

namespace hkc {

struct Error {
  std::string what;    // What failed, and on what. Lower case, no full stop.
  std::string advice;  // What the user can do about it, if anything.
  int os_error = 0;    // The errno behind it, already spelled out in `what`.

  // "what; advice", on one line.
  std::string message() const;
  // This error as "context: what".
  Error within(std::string_view context) const;
  Error advise(std::string text) const;
};

template <class... Args>
Error error(fmt::format_string<Args...> text, Args&&... args) {
  return Error{fmt::format(text, std::forward<Args>(args)...)};
}

Error with_os_error(std::string_view what, int code);

// "text: strerror(errno)".
template <class... Args>
Error os_error(fmt::format_string<Args...> text, Args&&... args) {
  const int code = errno;
  return with_os_error(fmt::format(text, std::forward<Args>(args)...), code);
}

class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}
  const char* what() const noexcept override { return error_.what.c_str(); }
  const Error& error() const { return error_; }

 private:
  Error error_;
};

[[noreturn]] void fail(Error error);

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }
  const Error& error() const { return error_; }

  // The value, which the caller knows to be there. Code without exceptions has only this way to it.
  T& unchecked() { return *value_; }
  const T& unchecked() const { return *value_; }

#ifdef __cpp_exceptions
  // These fail() with the error if there is no value.
  T& value() & { return check(), *value_; }
  const T& value() const& { return check(), *value_; }
  T value() && { return check(), std::move(*value_); }
  T& operator*() { return value(); }
  const T& operator*() const { return value(); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }
#endif

 private:
  void check() const {
    if (!value_) fail(error_);
  }

  std::optional<T> value_;
  Error error_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  const Error& error() const { return *error_; }
  void value() const {
    if (error_) fail(*error_);
  }

 private:
  std::optional<Error> error_;
};

using Status = Result<void>;

#ifdef __cpp_exceptions
// Runs `body`, and returns what it returns or what it throws.
template <class Body>
auto attempt(Body&& body) -> Result<std::invoke_result_t<Body>> {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
      body();
      return {};
    } else {
      return body();
    }
  } catch (const Failure& failure) {
    return failure.error();
  } catch (const std::exception& exception) {
    return Error{exception.what()};
  }
}
#endif

}  // namespace hkc
