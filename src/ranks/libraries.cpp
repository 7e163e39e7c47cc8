#include "src/ranks/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "src/base/directory.h"
#include "src/base/file.h"

namespace hkc::ranks {
namespace {

constexpr std::string_view kLaunchers[] = {"mpirun", "orterun", "orted", "prterun", "prte", "prted"};

pid_t parent_of_process(pid_t pid) {
  const Result<std::string> status = read_file(fmt::format("/proc/{}/status", pid));
  const size_t at = status ? status->find("\nPPid:") : std::string::npos;
  return at == std::string::npos ? 0 : std::strtol(status->c_str() + at + 6, nullptr, 10);
}

void add_launchers_folders(std::vector<std::string>& folders) {
  for (pid_t pid = getppid(); pid > 0; pid = parent_of_process(pid)) {
    char link[PATH_MAX] = {};
    if (readlink(fmt::format("/proc/{}/exe", pid).c_str(), link, sizeof link - 1) <= 0) continue;
    const std::string path = link;
    const size_t slash = path.rfind('/');
    if (std::ranges::count(kLaunchers, path.substr(slash + 1)) == 0) continue;
    for (const char* folder : {"/../lib", "/../lib64"}) folders.push_back(path.substr(0, slash) + folder);
    return;
  }
}

void add_loaders_folders(std::vector<std::string>& folders) {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  if (dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return;
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) return;
  const auto* paths = reinterpret_cast<const Dl_serpath*>(reinterpret_cast<const char*>(room.data()) +
                                                          offsetof(Dl_serinfo, dls_serpath));
  for (unsigned index = 0; index < sizes.dls_cnt; ++index) folders.emplace_back(paths[index].dls_name);
}

}  // namespace

std::string find_open_mpi() {
  std::vector<std::string> folders;
  add_launchers_folders(folders);
  add_loaders_folders(folders);
  const std::string stand_ins = fmt::format("{}/{}", install_prefix(), kStandInFolder);
  for (const std::string& folder : folders) {
    std::string path = fmt::format("{}/{}", folder, kMpiLibrary);
    if (folder != stand_ins && access(path.c_str(), R_OK) == 0) return path;
  }
  return "";
}

bool Imports::needs_open_mpi() const { return std::ranges::any_of(libraries, is_open_mpis); }

Status Imports::check_bindings(const std::string& program) const {
  for (const std::string& library : libraries) {
    const bool is_mpi = library.starts_with("libmpi.so") || library.starts_with("libmpich") ||
                        library.starts_with("libmpifort");
    if (!is_mpi || library == kMpiLibrary) continue;
    return error("{} uses {}, and hkc supports only Open MPI's {}", program, library, kMpiLibrary)
        .advise("build it with Open MPI 4.1 or 5");
  }
  return {};
}

}  // namespace hkc::ranks
