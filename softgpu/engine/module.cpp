#include "softgpu/engine/module.h"

#include <algorithm>
#include <cstdlib>

#include "ptx-inject/parse/parser.h"
#include "softgpu/engine/fault.h"
#include "softgpu/engine/isa/decoder.h"
#include "softgpu/engine/kernel_survey.h"
#include "softgpu/engine/program.h"

namespace softgpu {
namespace {

template <class T>
const T* find_named(const std::vector<T>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &T::name);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace

hkc::Result<std::unique_ptr<Module>> Module::load(ptx::Module source, Host& host) {
  return hkc::attempt([&] {
    auto program = std::make_unique<Program>(std::move(source), host, decode);
    program->load();
    for (SurveyedKernel& surveyed : survey_kernels(*program)) {
      program->add_kernel(std::move(surveyed.kernel), std::move(surveyed.shared));
    }
    return std::unique_ptr<Module>(new Module(std::move(program)));
  });
}

hkc::Result<std::unique_ptr<Module>> Module::load(std::string_view text, Host& host) {
  hkc::Result<ptx::Module> source = ptx::parse(text);
  if (!source) return source.error();
  return load(std::move(source).value(), host);
}

Module::Module(std::unique_ptr<Program> program) : program_(std::move(program)) {}
Module::~Module() = default;

const std::vector<Kernel>& Module::kernels() const { return program_->kernels(); }
const std::vector<Variable>& Module::variables() const { return program_->variables(); }
const Kernel* Module::find_kernel(std::string_view name) const { return find_named(kernels(), name); }
const Variable* Module::find_variable(std::string_view name) const { return find_named(variables(), name); }
uint32_t Module::constant_bytes() const { return program_->constant_bytes(); }

uint32_t Module::target() const {
  const std::string& name = program_->source().target;
  return std::strtoul(name.c_str() + (name.find('_') + 1), nullptr, 10);
}

hkc::Status Module::decode_all() {
  const std::vector<ptx::Function>& functions = program_->source().functions;
  try {
    for (u32 i = 0; i < functions.size(); ++i) {
      if (functions[i].defined) program_->code(i);
    }
  } catch (const Fault& failure) {
    return hkc::error("line {}: {}", failure.line, failure.what);
  }
  return {};
}

}  // namespace softgpu
