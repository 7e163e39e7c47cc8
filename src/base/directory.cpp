#include "src/base/directory.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "src/base/file.h"
#include "src/sys/io.h"

namespace hkc {

Result<std::vector<std::string>> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const long result =
      sys::for_each_name(path.c_str(), [&](std::string_view name) { names.emplace_back(name); });
  if (result != 0) return with_os_error("can't list " + path, -result);
  return names;
}

Status make_folder(const std::string& folder) {
  const std::filesystem::path path = folder;
  if (access(path.c_str(), F_OK) == 0 || !path.has_relative_path()) return {};
  if (Status above = make_folder(path.parent_path()); !above) return above;
  std::error_code failed;
  std::filesystem::create_directory(path, failed);
  if (failed) return with_os_error(fmt::format("can't make {}", folder), failed.value());
  if (const Result<Fd> parent = open_file(path.parent_path(), O_RDONLY | O_DIRECTORY)) fsync(parent->get());
  return {};
}

namespace {

std::string find_install_prefix() {
  Dl_info program{};
  dladdr(reinterpret_cast<void*>(getauxval(AT_PHDR)), &program);
  Dl_info self{};
  const bool in_library =
      dladdr(reinterpret_cast<void*>(&install_prefix), &self) != 0 && self.dli_fbase != program.dli_fbase;
  std::error_code ignored;
  const std::filesystem::path file =
      std::filesystem::canonical(in_library ? self.dli_fname : "/proc/self/exe", ignored);
  const std::filesystem::path above = file.parent_path().parent_path();
  const bool nested = above.filename() == "libexec" || above.filename() == "lib";
  const bool at_top = file.parent_path().filename() == "bin" || file.parent_path().filename() == "lib";
  return nested && !at_top ? above.parent_path() : above;
}

// Another thread may be reading an earlier one, so none is freed. Leak checkers must still find them.
struct KnownPrefix {
  std::string path;
  const KnownPrefix* earlier;
};
constinit std::atomic<const KnownPrefix*> known_prefix{nullptr};

}  // namespace

// It is found only once, since the library's path may be relative and the program may change its directory.
std::string install_prefix() {
  if (known_prefix == nullptr) set_install_prefix(find_install_prefix());
  return known_prefix.load()->path;
}

void set_install_prefix(const std::string& prefix) { known_prefix = new KnownPrefix{prefix, known_prefix}; }

}  // namespace hkc
