#include "src/cuda/variants/compile.h"

#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

class JitOptionArrays {
 public:
  explicit JitOptionArrays(const Compiler& compiler) {
    const ptx::AssemblerOptions& options = compiler.options;
    // The context's own target is the portable one, which lacks such instructions as wgmma.
    if (compiler.target.reach == ptx::Target::Reach::exact)
      add(CU_JIT_TARGET, CU_COMPUTE_ACCELERATED_TARGET_BASE + compiler.sm);
    if (compiler.target.reach == ptx::Target::Reach::family)
      add(CU_JIT_TARGET, CU_COMPUTE_FAMILY_TARGET_BASE + compiler.sm);
    if (options.debug) add(CU_JIT_GENERATE_DEBUG_INFO, 1);
    if (options.debug || options.optimisation < 3)
      add(CU_JIT_OPTIMIZATION_LEVEL, options.debug ? 0 : options.optimisation);
    if (options.load_cache == "cg") add(CU_JIT_CACHE_MODE, CU_JIT_CACHE_OPTION_CG);
    if (options.load_cache == "ca") add(CU_JIT_CACHE_MODE, CU_JIT_CACHE_OPTION_CA);
    for (size_t i = 0; i < names_.size(); ++i) {
      key_ += fmt::format("{}={},", static_cast<int>(names_[i]), reinterpret_cast<uintptr_t>(values_[i]));
    }
    add(CU_JIT_ERROR_LOG_BUFFER, reinterpret_cast<uintptr_t>(log_.data()));
    add(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, log_.size() - 1);
  }
  JitOptionArrays(const JitOptionArrays&) = delete;
  JitOptionArrays& operator=(const JitOptionArrays&) = delete;

  const std::string& key() const { return key_; }

  // Not through cuLink*, whose output could be cached: that is separate compilation, which drops setmaxnreg,
  // serialises wgmma, and spills registers in kernels that otherwise don't.
  CUmodule load(const std::string& ptx) {
    CUmodule module = nullptr;
    const CUresult result =
        HKC_CU(cuModuleLoadDataEx)(&module, ptx.c_str(), names_.size(), names_.data(), values_.data());
    const std::string_view log = log_.data();
    driver::check(
        result, log.empty() ? "its variants don't compile"
                            : fmt::format("its variants don't compile ({})", log.substr(0, log.find('\n'))));
    return module;
  }

 private:
  void add(CUjit_option name, uintptr_t value) {
    names_.push_back(name);
    values_.push_back(reinterpret_cast<void*>(value));
  }

  std::vector<CUjit_option> names_;
  std::vector<void*> values_;
  std::string key_;
  std::array<char, 1024> log_{};
};

void apply(ptx::AssemblerOptions& options, CUjit_option name, unsigned value) {
  switch (name) {
    case CU_JIT_MAX_REGISTERS: options.max_registers = value; break;
    case CU_JIT_OPTIMIZATION_LEVEL: options.optimisation = value; break;
    case CU_JIT_GENERATE_DEBUG_INFO: options.debug = value != 0; break;
    case CU_JIT_CACHE_MODE:
      if (value != CU_JIT_CACHE_OPTION_NONE)
        options.load_cache = value == CU_JIT_CACHE_OPTION_CG ? "cg" : "ca";
      break;
    case CU_JIT_THREADS_PER_BLOCK:
    case CU_JIT_WALL_TIME:
    case CU_JIT_INFO_LOG_BUFFER:
    case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_ERROR_LOG_BUFFER:
    case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES:
    case CU_JIT_TARGET_FROM_CUCONTEXT:
    case CU_JIT_TARGET:
    case CU_JIT_LOG_VERBOSE:
    case CU_JIT_GENERATE_LINE_INFO: break;
    default: fail(error("it was loaded with JIT option {}, which hkc does not know", static_cast<int>(name)));
  }
}

}  // namespace

ptx::AssemblerOptions effective_options(ptx::AssemblerOptions options, const Code& code) {
  for (const auto& [name, value] : code.jit_options) apply(options, name, static_cast<unsigned>(value));
  ptx::check_jit_can_apply(options).value();
  return options;
}

std::string Compiler::identity() const {
  return fmt::format("{} {} {} {}", driver::path(), driver::version(), sm, JitOptionArrays(*this).key());
}

CUmodule Compiler::load(const std::string& ptx) const { return JitOptionArrays(*this).load(ptx); }

}  // namespace hkc::cuda
