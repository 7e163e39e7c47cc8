// From a captured image of any kind to one parsed module.
#pragma once

#include <vector>

#include "ptx-inject/fatbin/select.h"
#include "ptx-inject/parse/parser.h"

namespace hkc::ptx {

struct LinkedProgram {
  Module module;
  AssemblerOptions options;
};

// Selects, decompresses, parses and, if there are several objects, links.
Result<LinkedProgram> load_program(const CodeImage& image, unsigned sm, Choice choice = Choice::as_driver);

// The same from what select_ptx gave for `choice`. `read` parses each.
Result<LinkedProgram> load_program(const std::vector<Source>& sources, Choice choice = Choice::as_driver,
                                   Result<Module> (*read)(std::string_view) = parse);

}  // namespace hkc::ptx
