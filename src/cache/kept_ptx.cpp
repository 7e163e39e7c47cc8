#include "src/cache/kept_ptx.h"

#include <zstd.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "ptx-inject/fatbin/cubin.h"
#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/cache/disk_cache.h"

namespace hkc::cache {
namespace {

// An entry usually takes 5 to 50 kB.
constexpr size_t kMostCubinsOnDisk = 4096;
constexpr size_t kLargestOnDisk = 4 << 20;
constexpr size_t kMostCubinsInMemory = 64;

struct PackedPtx {
  std::string target;
  uint64_t size = 0;
  std::string zstd;

  void fields(auto& io) { io(target, size, zstd); }
};

struct Recipe {
  std::vector<PackedPtx> objects;
  std::optional<std::string> options;

  void fields(auto& io) { io(objects, options); }
};

// Recipes that could not be written, the newest first.
struct Unwritten {
  std::mutex mutex;
  std::deque<std::pair<Hash, std::string>> recipes;
};

Unwritten& unwritten() {
  static Unwritten& all = *new Unwritten;
  return all;
}

Hash key_of(std::string_view cubin) { return hash_bytes(ptx::whole_cubin(cubin)); }

std::optional<std::string> find_recipe(const std::string& folder, Hash key) {
  if (std::optional<std::string> found = DiskCache(folder, kMostCubinsOnDisk).find(key)) return found;
  const std::lock_guard lock(unwritten().mutex);
  for (const auto& [known, recipe] : unwritten().recipes) {
    if (known == key) return recipe;
  }
  return std::nullopt;
}

PackedPtx pack(std::string_view text) {
  PackedPtx packed{ptx::target_of_text(text).name(), text.size()};
  packed.zstd.resize(ZSTD_compressBound(text.size()));
  const size_t size = ZSTD_compress(packed.zstd.data(), packed.zstd.size(), text.data(), text.size(), 1);
  if (ZSTD_isError(size) != 0) fail(error("can't compress its PTX: {}", ZSTD_getErrorName(size)));
  packed.zstd.resize(size);
  return packed;
}

ptx::Entry entry_of(PackedPtx packed, const std::optional<std::string>& options) {
  const auto storage = std::make_shared<const std::string>(std::move(packed.zstd));
  return {.kind = ptx::Entry::Kind::ptx,
          .packing = ptx::Entry::Packing::zstd,
          .target = ptx::target_named(packed.target).value_or(ptx::Target{}),
          .raw_size = packed.size,
          .options = options.value_or(""),
          .options_known = options.has_value(),
          .payload = *storage,
          .storage = storage};
}

}  // namespace

KeptPtx::KeptPtx(const std::string& cache_dir) : folder_(cache_dir.empty() ? "" : cache_dir + "/ptx") {}

bool KeptPtx::has(std::string_view cubin) const { return find_recipe(folder_, key_of(cubin)).has_value(); }

void KeptPtx::keep(std::string_view cubin, const std::vector<std::string_view>& texts,
                   const std::optional<std::string>& options) const {
  ptx::check_ptx_has_kernels(cubin, texts).value();
  Recipe recipe{.options = options};
  for (const std::string_view text : texts) recipe.objects.push_back(pack(text));
  const Hash key = key_of(cubin);
  std::string bytes = encode(recipe);
  if (!folder_.empty() && bytes.size() <= kLargestOnDisk) {
    const Status written = DiskCache(folder_, kMostCubinsOnDisk).keep(key, bytes);
    if (written) return;
    log_debug("{}", written.error().message());
  }
  const std::lock_guard lock(unwritten().mutex);
  unwritten().recipes.emplace_front(key, std::move(bytes));
  if (unwritten().recipes.size() > kMostCubinsInMemory) unwritten().recipes.pop_back();
}

void KeptPtx::complete(ptx::CodeImage& image, std::string_view bytes) const {
  // CuPy takes the last byte of a cubin, which is zero, for the end of a string, and cuts it off.
  if (ptx::is_elf(bytes)) add_kept(image, std::string(bytes) + '\0');
}

void KeptPtx::add_kept(ptx::CodeImage& image, std::string_view bytes) const {
  if (!ptx::is_elf(bytes)) return;
  // A cubin that we can't measure, or an entry of a later release, is as good as one that was never kept.
  (void)attempt([&] {
    const std::optional<std::string> found = find_recipe(folder_, key_of(bytes));
    if (!found) return;
    auto recipe = decode<Recipe>(*found, "the PTX of a cubin");
    std::vector<ptx::Entry> objects;
    objects.reserve(recipe.objects.size());
    for (PackedPtx& each : recipe.objects) objects.push_back(entry_of(std::move(each), recipe.options));
    ptx::add_sources_of_cubin(image, std::move(objects));
  });
}

Result<ptx::CodeImage> KeptPtx::capture(const void* image) const {
  Result<ptx::CodeImage> captured = ptx::capture_image(image);
  if (captured) add_kept(*captured, ptx::extent_of_image(image));
  return captured;
}

Result<ptx::CodeImage> KeptPtx::capture(std::string_view bytes) const {
  Result<ptx::CodeImage> captured = ptx::capture_image(bytes);
  if (captured) complete(*captured, bytes);
  return captured;
}

}  // namespace hkc::cache
