#include "src/cuda/variants/candidates.h"

#include <cstring>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cache/disk_cache.h"

namespace hkc::cuda {

int attribute(CUfunction function, CUfunction_attribute which) {
  int value = 0;
  driver::check(HKC_CU(cuFuncGetAttribute)(&value, which, function), "can't read the kernel's attributes");
  return value;
}

ptx::Footprint footprint_of(CUfunction function) {
  return {static_cast<unsigned>(attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS)),
          static_cast<unsigned>(attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES))};
}

LoadedVariants Candidates::load(const ptx::Variants& variants) {
  CUmodule& module = modules_[variants.ptx];
  if (module == nullptr) module = compiler_.load(variants.ptx);
  // This also makes a driver that loads lazily load it now, and not at a thaw.
  const auto entry = [&](const std::string& name) {
    CUfunction function = nullptr;
    driver::check(HKC_CU(cuModuleGetFunction)(&function, module, name.c_str()), "its variants don't load");
    return function;
  };
  return {.module = module,
          .run = entry(variants.run),
          .resume = variants.resume.empty() ? nullptr : entry(variants.resume)};
}

ptx::Footprints Candidates::measure(const ptx::Variants& variants) {
  const cache::DiskCache cache(settings().cache_dir);
  const Hash key =
      hash_bytes(fmt::format("footprints {} {}", compiler_.identity(), hash_bytes(variants.ptx).hex()));
  ptx::Footprints cost;
  if (const std::optional<std::string> kept = cache.find(key); kept && kept->size() == sizeof cost) {
    log_debug("the footprint of variants {} came from the cache", key.hex());
    std::memcpy(static_cast<void*>(&cost), kept->data(), sizeof cost);
    return cost;
  }
  const LoadedVariants loaded = load(variants);
  cost.run = footprint_of(loaded.run);
  if (loaded.resume != nullptr) cost.resume = footprint_of(loaded.resume);
  const Status kept = cache.keep(key, {reinterpret_cast<const char*>(&cost), sizeof cost});
  if (!kept) log_debug("{}", kept.error().message());
  return cost;
}

LoadedVariants Candidates::take(ptx::Variants variants) {
  LoadedVariants loaded = load(variants);
  loaded.layout = std::move(variants);
  loaded.layout.ptx.clear();
  loaded.layout.ptx.shrink_to_fit();
  return loaded;
}

}  // namespace hkc::cuda
