#include "src/driver/driver.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "src/driver/real_dlsym.h"
#include "src/elf/loaded_object.h"

namespace hkc::driver {
namespace {

constexpr const char* kSoname = "libcuda.so.1";

struct Library {
  std::array<void*, kEntryPoints> exports{};
  std::vector<std::pair<const void*, Id>> by_address;
  void* handle = nullptr;
  std::optional<elf::LoadedObject> object;
  std::string path;
};

std::atomic<const Library*> library{nullptr};

CUresult lacking() { return CUDA_ERROR_NOT_FOUND; }
CUresult no_driver() { return CUDA_ERROR_NO_DEVICE; }

// Takes no lock of ours: it runs inside constructors too, where the loader's lock is already held.
// Threads that race here find the same addresses, and all but one throw theirs away.
bool open_with(int flags) {
  if (library.load() != nullptr) return true;
  void* handle = dlopen(kSoname, RTLD_NOW | flags);
  if (handle == nullptr) return false;
  auto* found = new Library{.handle = handle};
  for (size_t i = 0; i < kEntryPoints; ++i) {
    found->exports[i] = real_dlsym()(handle, kTable[i].name);
    if (found->exports[i] != nullptr) found->by_address.emplace_back(found->exports[i], static_cast<Id>(i));
  }
  dlerror();  // Names that this driver lacks are no error of the app's.
  std::sort(found->by_address.begin(), found->by_address.end());
  Dl_info info{};
  if (!found->by_address.empty() && dladdr(found->by_address.front().first, &info) != 0) {
    std::array<char, PATH_MAX> resolved{};
    found->object = elf::LoadedObject::holding(found->by_address.front().first);
    found->path = realpath(info.dli_fname, resolved.data()) != nullptr ? resolved.data() : info.dli_fname;
  }
  const Library* none = nullptr;
  if (!library.compare_exchange_strong(none, found)) delete found;
  return true;
}

}  // namespace

void* address(Id id) {
  if (!open_with(0)) return reinterpret_cast<void*>(no_driver);
  void* found = library.load()->exports[static_cast<size_t>(id)];
  return found != nullptr ? found : reinterpret_cast<void*>(lacking);
}

// Even with RTLD_NOLOAD, a library that is not loaded is searched for, which takes descriptors from the app.
bool attach() {
  const auto is_driver = [](dl_phdr_info* object, size_t, void*) -> int {
    return strstr(object->dlpi_name, "libcuda.so") != nullptr;
  };
  return library.load() != nullptr || (dl_iterate_phdr(is_driver, nullptr) != 0 && open_with(RTLD_NOLOAD));
}

Status load() {
  if (open_with(0)) return {};
  const char* reason = dlerror();
  return error("can't load the CUDA driver: {}", reason != nullptr ? reason : kSoname);
}

bool has(Id id) { return library.load()->exports[static_cast<size_t>(id)] != nullptr; }

std::optional<Id> entry_point_at(const void* address) {
  const auto& sorted = library.load()->by_address;
  const auto found = std::lower_bound(sorted.begin(), sorted.end(), std::pair(address, Id{}));
  if (found == sorted.end() || found->first != address) return std::nullopt;
  return found->second;
}

const std::string& path() { return library.load()->path; }

bool contains(const void* address) {
  const Library* loaded = library.load();
  return loaded != nullptr && loaded->object &&
         loaded->object->holds(reinterpret_cast<uintptr_t>(address), 1);
}

bool is_unknown_export(const char* name) {
  const void* found = real_dlsym()(library.load()->handle, name);
  dlerror();  // Its absence is no error of the app's.
  return found != nullptr && !entry_point_at(found);
}

std::string result_name(CUresult result) {
  const char* name = nullptr;
  if (HKC_CU(cuGetErrorName)(result, &name) == CUDA_SUCCESS && name != nullptr) return name;
  return fmt::format("CUDA error {}", static_cast<int>(result));
}

void check(CUresult result, std::string_view what) {
  if (result != CUDA_SUCCESS) fail(error("{}: {}", what, result_name(result)));
}

}  // namespace hkc::driver
