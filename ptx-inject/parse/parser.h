// PTX text in, Module out.
#pragma once

#include <functional>
#include <string_view>

#include "ptx-inject/parse/ast.h"
#include "src/base/error.h"

namespace hkc::ptx {

// Takes time and memory linear in `text`, which the module does not refer to. The text ends at its first NUL,
// if it has one. An error starts with "line L, column C: ". Names must be declared; instructions are not
// checked beyond their syntax.
Result<Module> parse(std::string_view text);

// The same, but a kernel keeps only its name. The module takes memory for the other functions and the
// variables.
Result<Module> parse_outline(std::string_view text);

// Hands over each kernel as soon as it is read, with its index in the outline's functions. The caller has yet
// to rename_shadowing_locals().
using KernelSink = std::function<void(size_t index, Function kernel)>;
Status parse_kernels(std::string_view text, const KernelSink& sink);

// Reads no further than .version and .target.
Result<Module> parse_header(std::string_view text);

}  // namespace hkc::ptx
