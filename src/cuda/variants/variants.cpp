#include "src/cuda/variants/variants.h"

#include <regex.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <mutex>

#include "ptx-inject/link/program.h"
#include "ptx-inject/unknown_options.h"
#include "src/base/settings/settings.h"
#include "src/cuda/variants/candidates.h"
#include "src/cuda/variants/tool_advice.h"
#include "src/driver/failed_trials.h"
#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

// A cubin that no compiler was seen to make has probably come from some tool's cache.
Error with_advice_for_tools(const Error& problem, const ptx::CodeImage& image) {
  const bool is_unseen = image.objects.empty() && image.entries.size() == 1 && image.entries[0].is_bare;
  const std::string advice = is_unseen ? advice_for_loaded_tools() : "";
  return advice.empty() ? problem : problem.advise(advice);
}

// Only the module that was last used stays parsed: its kernels tend to be launched together, and a syntax
// tree is large enough to show in every image.
std::shared_ptr<const ptx::LinkedProgram> parsed(const Origin& origin) {
  struct Last {
    std::mutex mutex;
    std::weak_ptr<const Code> code;
    int sm = 0;
    std::shared_ptr<const ptx::LinkedProgram> program;
  };
  static Last& last = *new Last;
  const std::lock_guard lock(last.mutex);
  if (last.code.lock() == origin.code && last.sm == origin.gpu.sm) return last.program;
  const char* forced = getenv("CUDA_FORCE_PTX_JIT");
  const auto choice =
      forced != nullptr && forced[0] == '1' ? ptx::Choice::as_driver_forced_to_jit : ptx::Choice::as_driver;
  Result<ptx::LinkedProgram> loaded = ptx::load_program(*origin.code->image, origin.gpu.sm, choice);
  if (!loaded) fail(with_advice_for_tools(loaded.error(), *origin.code->image));
  ptx::LinkedProgram program = std::move(loaded).value();
  // The driver runs the cubins of a newer toolkit, but refuses its PTX for the version alone. A kernel that
  // does use something newer fails to compile.
  auto version = std::tie(program.module.version_major, program.module.version_minor);
  version = std::min<ptx::Version>(version, ptx::newest_ptx_version(driver::version()));
  last.program = std::make_shared<ptx::LinkedProgram>(std::move(program));
  last.code = origin.code;
  last.sm = origin.gpu.sm;
  return last.program;
}

bool is_skipped(const std::string& name) {
  regex_t pattern;
  if (settings().skip.empty() || regcomp(&pattern, settings().skip.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    return false;
  const bool matches = regexec(&pattern, name.c_str(), 0, nullptr, 0) == 0 ||
                       regexec(&pattern, demangle(name).c_str(), 0, nullptr, 0) == 0;
  regfree(&pattern);
  return matches;
}

struct Symbol {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

Symbol find_symbol(void* module, bool is_library, const std::string& name) {
  Symbol symbol;
  const CUresult result = is_library
                              ? HKC_CU(cuLibraryGetGlobal)(&symbol.address, &symbol.bytes,
                                                           static_cast<CUlibrary>(module), name.c_str())
                              : HKC_CU(cuModuleGetGlobal_v2)(&symbol.address, &symbol.bytes,
                                                             static_cast<CUmodule>(module), name.c_str());
  driver::check(result, fmt::format("can't find its variable {}", demangle(name)));
  return symbol;
}

void write_address_table(const Origin& origin, const LoadedVariants& loaded) {
  if (loaded.layout.globals.empty()) return;
  std::vector<CUdeviceptr> addresses;
  addresses.reserve(loaded.layout.globals.size());
  for (const std::string& name : loaded.layout.globals) {
    addresses.push_back(find_symbol(origin.module, origin.is_library, name).address);
  }
  const Symbol table = find_symbol(loaded.module, false, loaded.layout.address_table);
  const char* failure = "can't tell its variants where its variables are";
  driver::check(HKC_CU(cuMemcpyHtoDAsync_v2)(table.address, addresses.data(),
                                             addresses.size() * sizeof(CUdeviceptr), origin.side),
                failure);
  driver::check(HKC_CU(cuStreamSynchronize)(origin.side), failure);
}

void find_constants(const Origin& origin, LoadedVariants& loaded) {
  for (const ptx::Constant& constant : loaded.layout.constants) {
    const Symbol original = find_symbol(origin.module, origin.is_library, constant.name);
    const Symbol copy = find_symbol(loaded.module, false, constant.name);
    if (original.bytes != copy.bytes)
      fail(error("its variable {} has another size in the PTX", demangle(constant.name)));
    loaded.constants.push_back({original.address, copy.address, copy.bytes});
  }
}

void read_entries(LoadedVariants& loaded) {
  for (CUfunction function : {loaded.run, loaded.resume}) {
    if (function == nullptr) continue;
    const auto threads = static_cast<uint32_t>(attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
    loaded.cta_threads = loaded.cta_threads == 0 ? threads : std::min(loaded.cta_threads, threads);
    const auto registers = static_cast<uint32_t>(attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS));
    loaded.registers = loaded.registers == 0 ? registers : std::min(loaded.registers, registers);
    loaded.static_shared_bytes = std::max<uint32_t>(loaded.static_shared_bytes,
                                                    attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
  }
}

// An app that passes its arguments as one block lays them out as the original's machine code has them. That
// depends on the GPU: ptxas aligns them within a bank, in which they don't come first.
void place_parameters(CUfunction original, ptx::Variants& layout) {
  std::vector<ptx::Parameter> placed = read_parameters(original).value();
  if (!std::ranges::equal(placed, layout.plan.parameters, {}, &ptx::Parameter::size, &ptx::Parameter::size))
    fail(error("it has other parameters in the PTX"));
  const uint32_t end = placed.empty() ? 0 : placed.back().offset + placed.back().size;
  layout.control.offset = (end + layout.control.size - 1) / layout.control.size * layout.control.size;
  layout.seq.offset = layout.control.offset + layout.control.size;
  layout.plan.parameters = std::move(placed);
}

// PTX for another target took other __CUDA_ARCH__ branches. Linked objects may each have their own.
void check_source(const Origin& origin, CUfunction original, ptx::Target target) {
  const auto source = static_cast<unsigned>(attribute(original, CU_FUNC_ATTRIBUTE_PTX_VERSION));
  if (origin.code->image->objects.size() <= 1 && source != target.sm)
    fail(error("the driver runs code from compute_{}, and hkc found PTX for compute_{}", source, target.sm));
}

using Way = driver::WayOfFreezing;

std::set<Way> ways_found_wrong(CUdevice gpu) {
  const std::string machine = driver::machine_name(driver::version(), driver::path(), driver::gpu_name(gpu));
  return driver::FailedTrials(settings().failed_trials_dir, machine).ways();
}

Built build(const Origin& origin, const std::string& name, CUfunction original) {
  if (is_skipped(name)) fail(error("HKC_SKIP names it"));
  const std::set<Way> wrong = ways_found_wrong(origin.device);
  if (wrong.contains(Way::variants) || wrong.contains(Way::cta))
    fail(error("hkc doctor got a wrong result from rewritten kernels on this driver and GPU"));
  const std::shared_ptr<const ptx::LinkedProgram> program = parsed(origin);
  const Compiler compiler{effective_options(program->options, *origin.code),
                          ptx::target_named(program->module.target).value(), origin.gpu.sm};
  check_source(origin, original, compiler.target);
  const ptx::Footprint before = footprint_of(original);
  const ptx::RewriteOptions wanted{
      .best = settings().freeze == FreezeMode::cta ? ptx::Freeze::cta : ptx::Freeze::inflight,
      .tier_t = !wrong.contains(Way::tier_t),
      .tier_u = !wrong.contains(Way::tier_u),
      .gathering = !wrong.contains(Way::gathering),
      .tier_p = settings().tier_p && !wrong.contains(Way::tier_p),
      .fmad = compiler.options.fmad,
      .max_registers = ptx::register_cap(before.registers, origin.gpu.threads)};
  if (!compiler.options.known) {
    const Status harmless = ptx::check_options_do_not_matter(program->module, name, wanted);
    if (!harmless) fail(with_advice_for_tools(harmless.error(), *origin.code->image));
  }
  Candidates candidates(compiler);
  ptx::Variants chosen = ptx::choose_variants(program->module, name, wanted, before,
                                              [&](const auto& each) { return candidates.measure(each); });
  Error reason{chosen.plan.reason};
  if (settings().tier_p && !wanted.tier_p && chosen.plan.freeze != ptx::Freeze::inflight)
    reason.what += "; hkc doctor got a wrong result from tier P on this driver and GPU";
  if (chosen.plan.freeze == ptx::Freeze::original) return {std::nullopt, reason};
  LoadedVariants loaded = candidates.take(std::move(chosen));
  read_entries(loaded);
  place_parameters(original, loaded.layout);
  find_constants(origin, loaded);
  write_address_table(origin, loaded);
  return {std::move(loaded), reason};
}

}  // namespace

Result<CUfunction> find_original(const Origin& origin, const std::string& name) {
  return attempt([&] {
    const char* failure = "the driver does not give its function";
    CUfunction function = nullptr;
    if (origin.is_library) {
      CUkernel kernel = nullptr;
      driver::check(HKC_CU(cuLibraryGetKernel)(&kernel, static_cast<CUlibrary>(origin.module), name.c_str()),
                    failure);
      driver::check(HKC_CU(cuKernelGetFunction)(&function, kernel), failure);
    } else {
      driver::check(
          HKC_CU(cuModuleGetFunction)(&function, static_cast<CUmodule>(origin.module), name.c_str()),
          failure);
    }
    return function;
  });
}

Built build_variants(const Origin& origin, const std::string& name, CUfunction original) {
  Result<Built> built = attempt([&] { return build(origin, name, original); });
  return built ? std::move(built).value() : Built{std::nullopt, built.error()};
}

std::vector<std::string> kernel_names(const Origin& origin) {
  std::vector<std::string> names;
  // A module without usable PTX has no kernel to prepare, and each says why when it is launched.
  if (const auto program = attempt([&] { return parsed(origin); })) {
    for (const ptx::Function& function : (*program)->module.functions) {
      if (function.is_kernel && function.defined) names.push_back(function.name);
    }
  }
  return names;
}

Result<LaunchLimits> copy_attributes(CUfunction original, const LoadedVariants* variants,
                                     const GpuLimits& gpu, std::optional<CUfunc_cache> cache_config) {
  return attempt([&] {
    LaunchLimits limits{
        static_cast<uint32_t>(attribute(original, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)),
        static_cast<uint32_t>(attribute(original, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES))};
    if (gpu.sm >= 90 && attribute(original, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) != 0) {
      fail(error("it is launched in clusters"));
    }
    if (variants == nullptr) return limits;
    limits.cta_threads = std::min(limits.cta_threads, variants->cta_threads);
    limits.shared_bytes = std::min(limits.shared_bytes, gpu.cta_shared_bytes - variants->static_shared_bytes);
    const int carveout = attribute(original, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
    for (CUfunction variant : {variants->run, variants->resume}) {
      if (variant == nullptr) continue;
      const auto set = [&](CUfunction_attribute which, int value) {
        driver::check(HKC_CU(cuFuncSetAttribute)(variant, which, value),
                      "can't give its variants its attributes");
      };
      // Never lowered: a launch that is yet to be replayed may need it.
      if (const int bytes = static_cast<int>(limits.shared_bytes);
          attribute(variant, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) < bytes) {
        set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
      }
      if (attribute(variant, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) != carveout) {
        set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, carveout);
      }
      if (cache_config) HKC_CU(cuFuncSetCacheConfig)(variant, *cache_config);
    }
    return limits;
  });
}

uint64_t resident_on_multiprocessor(CUfunction original, const LoadedVariants& variants, const Shape& shape) {
  int fewest = std::numeric_limits<int>::max();
  for (CUfunction function : {original, variants.run, variants.resume}) {
    int ctas = 0;
    const CUresult result = HKC_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor)(
        &ctas, function, static_cast<int>(shape.cta_threads()), shape.shared_bytes);
    fewest = std::min(fewest, result == CUDA_SUCCESS ? ctas : 0);
  }
  return fewest;
}

Result<std::vector<ptx::Parameter>> read_parameters(CUfunction original) {
  std::vector<ptx::Parameter> parameters;
  while (true) {
    size_t offset = 0;
    size_t size = 0;
    const CUresult result = HKC_CU(cuFuncGetParamInfo)(original, parameters.size(), &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) return parameters;  // The only way to learn their number.
    if (result != CUDA_SUCCESS)
      return error("can't read the kernel's parameters: {}", driver::result_name(result));
    parameters.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(size)});
  }
}

}  // namespace hkc::cuda
