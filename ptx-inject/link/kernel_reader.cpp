#include "ptx-inject/link/kernel_reader.h"

#include "ptx-inject/parse/parser.h"
#include "ptx-inject/parse/rename.h"

namespace hkc::ptx {

KernelReader::KernelReader(std::vector<Source> sources)
    : sources_(std::move(sources)),
      program_(
          load_program(sources_, Choice::as_driver, sources_.size() == 1 ? parse_outline : parse).value()) {}

void KernelReader::for_each_kernel(const std::function<void(const std::string& name)>& visit) {
  if (sources_.size() > 1) {
    for (const Function& function : module().functions) {
      if (function.is_kernel && function.defined) visit(function.name);
    }
    return;
  }
  const SymbolNames symbols = symbols_of(module());
  parse_kernels(sources_[0].text, [&](size_t index, Function kernel) {
    rename_shadowing_locals(kernel, symbols);
    Function& place = program_.module.functions.at(index);
    Function outline = std::exchange(place, std::move(kernel));
    visit(place.name);
    place = std::move(outline);
  }).value();
}

}  // namespace hkc::ptx
