// A PTX module loaded on the software device.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "softgpu/engine/host.h"
#include "softgpu/engine/symbols.h"
#include "src/base/error.h"

namespace hkc::ptx {
struct Module;
}

namespace softgpu {

class Module {
 public:
  // Allocates the module's variables from `host` and initialises them: one allocation for each .global
  // variable, and one for all the .const ones. Instructions are not looked at until their function first
  // runs. `host` must outlive the module, and the module its launches.
  static hkc::Result<std::unique_ptr<Module>> load(hkc::ptx::Module source, Host& host);
  // The same, from PTX text.
  static hkc::Result<std::unique_ptr<Module>> load(std::string_view text, Host& host);

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();  // Releases the variables.

  const std::vector<Kernel>& kernels() const;
  const std::vector<Variable>& variables() const;
  const Kernel* find_kernel(std::string_view name) const;
  const Variable* find_variable(std::string_view name) const;
  uint32_t constant_bytes() const;
  uint32_t target() const;  // 80 for sm_80.

  // Decodes every function now, and returns the first instruction that the engine cannot run, by name and
  // line. Without this, a launch traps when it enters such a function.
  hkc::Status decode_all();

 private:
  explicit Module(std::unique_ptr<Program> program);

  std::unique_ptr<Program> program_;
};

}  // namespace softgpu
