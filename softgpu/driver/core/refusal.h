// How a driver call fails: it throws a Refusal, which its export turns into the result.
#pragma once

#include <exception>
#include <string_view>

#include "softgpu/common/cuda_api.h"

namespace softgpu::driver {

struct Refusal : std::exception {
  explicit Refusal(CUresult result) : code(result) {}
  CUresult code;
};

[[noreturn]] void refuse(CUresult code);
// Also says why, for refusals that the code alone would not explain.
[[noreturn]] void refuse(CUresult code, std::string_view reason);
// Writes "softgpu: text" to stderr, as one line.
void say(std::string_view text);

// What a call returns, or a context faults with, after `exception`.
CUresult result_of(const std::exception& exception);

template <class Condition>
void require(const Condition& condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) refuse(otherwise);
}

// What a pointer argument that must not be null points to.
template <class T>
T& given(T* pointer) {
  require(pointer);
  return *pointer;
}

// Fills in an optional result.
template <class T, class Value>
void offer(T* result, const Value& value) {
  if (result != nullptr) *result = value;
}

}  // namespace softgpu::driver
