// Renames symbols wherever they are declared and used.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ptx-inject/parse/ast.h"

namespace hkc::ptx {

// Old name to new.
using Renames = std::unordered_map<std::string, std::string>;

// For module-level symbols. No new name may be one that a function that uses it gives to something of its
// own.
void rename_symbols(Module& module, const Renames& renames);

using SymbolNames = std::unordered_set<std::string>;
SymbolNames symbols_of(const Module& module);

// Renames each label and variable of a function that has the name of a module-level symbol, which that
// function must not use.
void rename_shadowing_locals(Function& function, const SymbolNames& symbols);
void rename_shadowing_locals(Module& module);

}  // namespace hkc::ptx
