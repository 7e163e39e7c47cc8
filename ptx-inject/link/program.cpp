#include "ptx-inject/link/program.h"

#include <algorithm>

#include "ptx-inject/link/link.h"

namespace hkc::ptx {
namespace {

// Without the options that can differ between objects and change no result.
AssemblerOptions essence(AssemblerOptions options) {
  options.max_registers = 0;
  options.line_info = false;
  options.relocatable = false;
  return options;
}

AssemblerOptions common_options(const std::vector<Source>& sources, Choice choice) {
  AssemblerOptions common = sources.at(0).options;
  for (const Source& source : sources) {
    if (choice != Choice::newest_ptx && essence(source.options) != essence(common)) {
      fail(error("its objects were assembled with different options")
               .advise("give every object the same -G, --fmad and -Xptxas flags"));
    }
    const auto [least, most] = std::minmax({common.max_registers, source.options.max_registers});
    common.max_registers = least == 0 ? 0 : most;
  }
  return common;
}

}  // namespace

Result<LinkedProgram> load_program(const CodeImage& image, unsigned sm, Choice choice) {
  const auto sources = select_ptx(image, sm, choice);
  return sources ? load_program(*sources, choice) : sources.error();
}

Result<LinkedProgram> load_program(const std::vector<Source>& sources, Choice choice,
                                   Result<Module> (*read)(std::string_view)) {
  return attempt([&] {
    LinkedProgram program{.options = common_options(sources, choice)};
    std::vector<Module> objects;
    for (const Source& source : sources) {
      Result<Module> object = read(source.text);
      if (!object) {
        fail(object.error().within(sources.size() == 1 ? "PTX"
                                                       : fmt::format("PTX of object {}", objects.size())));
      }
      // To ptxas this option in the text is as good as -g.
      program.options.debug |= std::ranges::count(object->target_options, "debug") != 0;
      objects.push_back(std::move(object).value());
    }
    program.module = objects.size() == 1 ? std::move(objects[0]) : link(std::move(objects)).value();
    return program;
  });
}

}  // namespace hkc::ptx
