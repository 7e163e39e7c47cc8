// Inputs for the tests of the PTX and fatbin readers.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "ptx-inject/parse/ast.h"
#include "src/base/error.h"

namespace hkc::ptx::test {

// Three lines.
inline const std::string kHeader = ".version 8.8\n.target sm_80\n.address_size 64\n";

Module module_of(const std::string& declarations);
// A kernel on line 4 with %p, %r, %rd and %f registers, whose `body` starts on line 5.
std::string kernel_with(const std::string& body);

// What nvcc made of programs/, by its name in CMakeLists.txt.
std::string input_path(const std::string& name);
std::string input(const std::string& name);

// The cubin that ptxas makes, or fail().
std::string assemble(const std::string& ptx, const std::string& arch, std::vector<std::string> options = {});

// Each of `entries` is "ptx 90a", "cubin 80" or "lto 80". A PTX entry is an empty module of that target.
std::string fatbin_of(const std::vector<std::string>& entries, const std::string& options = "");

testing::AssertionResult contains(std::string_view text, std::string_view part);

template <class T>
testing::AssertionResult fails_with(const Result<T>& result, std::string_view part) {
  if (result) return testing::AssertionFailure() << "it succeeded; expected: " << part;
  return contains(result.error().message(), part);
}

}  // namespace hkc::ptx::test
