#include "src/jit/library.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/base/size_limit.h"
#include "src/driver/real_dlsym.h"

namespace hkc::jit {

int call(void* function, const Words& arguments) {
  using Function = int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
  return std::apply(reinterpret_cast<Function>(function), arguments);
}

std::vector<std::string> strings_at(uintptr_t array, uintptr_t count) {
  std::vector<std::string> strings;
  for (int i = 0; array != 0 && i < static_cast<int>(count); ++i) {
    if (const char* each = pointer<const char*>(array)[i]) strings.emplace_back(each);
  }
  return strings;
}

Library::Library(void* function, std::string prefix, std::string suffix)
    : prefix_(std::move(prefix)), suffix_(std::move(suffix)) {
  if (Dl_info place{}; dladdr(function, &place) != 0)
    handle_ = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

Library::~Library() {
  if (handle_ != nullptr) dlclose(handle_);
}

void* Library::find(const std::string& name) const {
  return handle_ == nullptr ? nullptr : driver::real_dlsym()(handle_, (prefix_ + name + suffix_).c_str());
}

void Library::run(const std::string& name, const Words& arguments) const {
  void* function = find(name);
  if (function == nullptr) fail(error("can't find {}{}", prefix_, name));
  if (const int result = call(function, arguments)) fail(error("{}{} gives error {}", prefix_, name, result));
}

std::string Library::fetch(const std::string& name, uintptr_t handle) const {
  size_t size = 0;
  run(name + "Size", {handle, word(&size)});
  std::string bytes(size, '\0');
  run(name, {handle, word(bytes.data())});
  return bytes;
}

std::string read_regular_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    fail(error("{} is not a regular file", path));
  return read_within(path, {kLargestInput, "a compiler's input or output"}).value();
}

bool leave_assembler_alone(const std::vector<std::string>& options) {
  return std::ranges::none_of(options, [](std::string_view option) {
    option.remove_prefix(std::min(option.find_first_not_of("- "), option.size()));
    const auto starts = [&](std::string_view start) { return option.starts_with(start); };
    if (option == "g" || option == "G") return true;
    if (option == "fmad=true" || option == "fma=true" || option == "fma=1") return false;
    return std::ranges::any_of(std::array{"Xptxas", "ptxas", "fma", "O", "dopt", "device-debug"}, starts);
  });
}

void aside(const std::function<void()>& body) {
  const int apps_errno = errno;
  if (const Status done = attempt(body); !done)
    log_debug("a cubin's PTX is not kept: {}", done.error().message());
  dlerror();
  errno = apps_errno;
}

}  // namespace hkc::jit
