#include "src/host/stopped/ipc/registry.h"

#include <sys/stat.h>

#include <climits>

#include "src/sys/job_mark.h"

namespace hkc::host {
namespace {

constexpr std::string_view kSeenSuffix = ".seen";

// 0 where the kernel has no such namespaces.
uint64_t namespace_number(const char* path) {
  struct stat status{};
  sys::call(SYS_stat, path, &status);
  return status.st_ino;
}

std::string_view target_of(const char* path, std::span<char> room) {
  const long size = sys::call(SYS_readlink, path, room.data(), room.size());
  return {room.data(), static_cast<size_t>(std::max(size, 0L))};
}

}  // namespace

IpcRegistry::Path IpcRegistry::start_of_names() {
  return Path("hkc-ipc-{}-{}-", sys::call(SYS_getuid), namespace_number("/proc/thread-self/ns/ipc"));
}

IpcRegistry IpcRegistry::of_this_job() {
  const sys::JobMark mark = sys::JobMark::own();
  if (!mark) return IpcRegistry("");
  return IpcRegistry(Path("{}{}-{}", start_of_names().view(), namespace_number("/proc/thread-self/ns/pid"),
                          sys::in_hex(mark.value()))
                         .view());
}

IpcRegistry::Path IpcRegistry::folder() const { return Path("{}/{}", kHome, name()); }

IpcRegistry::Path IpcRegistry::path_of(IpcKind kind, int id, std::string_view suffix) const {
  const char letter = ipc_letter(kind);
  return Path("{}/{}/{}{}{}", kHome, name(), std::string_view(&letter, 1), id, suffix);
}

// Anybody can make a folder of that name.
bool IpcRegistry::is_ours() const {
  struct stat status{};
  return !name().empty() && sys::call(SYS_lstat, folder().c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == sys::call(SYS_getuid);
}

std::optional<IpcRegistry::Entry> IpcRegistry::find(IpcKind kind, int seen) const {
  std::array<char, 32> room;
  std::string_view target = target_of(path_of(kind, seen).c_str(), room);
  if (target.empty() || !is_ours()) return std::nullopt;
  const auto real = static_cast<int>(sys::take_number(target));
  return Entry{kind, seen, real, target == "own"};
}

std::optional<IpcRegistry::Entry> IpcRegistry::named(std::string_view link) const {
  for (const IpcKind kind : {IpcKind::memory, IpcKind::semaphores, IpcKind::messages}) {
    if (link[0] == ipc_letter(kind) && !link.ends_with(kSeenSuffix))
      return find(kind, static_cast<int>(sys::to_number(link.substr(1))));
  }
  return std::nullopt;
}

std::optional<int> IpcRegistry::other_id_of(IpcKind kind, int real) const {
  std::array<char, 32> room;
  const std::string_view target = target_of(path_of(kind, real, kSeenSuffix).c_str(), room);
  if (target.empty() || !is_ours()) return std::nullopt;
  return static_cast<int>(sys::to_number(target));
}

int IpcRegistry::id_for(IpcKind kind, int real) const {
  if (const std::optional<int> known = other_id_of(kind, real)) return *known;
  // The kernel counts up from 0, and so is unlikely to get here.
  constexpr int kFar = 1 << 30;
  for (int seen = real;; seen = static_cast<int>((seen + (seen == real ? kFar : 1L)) & INT_MAX)) {
    const std::optional<Entry> taken = find(kind, seen);
    if (!taken || taken->real == real) return seen;
  }
}

long IpcRegistry::link(const Path& path, const Path& target) const {
  // Another process may remove the folder with its last entry.
  long result = -ENOENT;
  for (int tries = 0; tries < 8 && result == -ENOENT && !name().empty(); ++tries) {
    const long made = sys::call(SYS_mkdir, folder().c_str(), S_IRWXU);
    if (made == 0) sys::call(SYS_chmod, folder().c_str(), S_IRWXU);  // Whatever the umask.
    if (made != 0 && made != -EEXIST) return made;
    if (is_ours()) result = sys::call(SYS_symlink, target.c_str(), path.c_str());
  }
  return result;
}

long IpcRegistry::enter(const Entry& entry) const {
  const auto [kind, seen, real, is_own] = entry;
  if (seen != real) {
    if (const long result = link(path_of(kind, real, kSeenSuffix), Path("{}", seen));
        result != 0 && result != -EEXIST)
      return result;
  }
  const Path path = path_of(kind, seen);
  const Path target("{} {}", real, is_own ? "own" : "used");
  long result = link(path, target);
  // Another process has found it by its key, and was quicker than its maker.
  while (result == -EEXIST && is_own && sys::call(SYS_unlink, path.c_str()) == 0) result = link(path, target);
  return result == -EEXIST ? 0 : result;
}

void IpcRegistry::remove(const Entry& entry) const {
  if (!is_ours()) return;
  sys::call(SYS_unlink, path_of(entry.kind, entry.seen).c_str());
  if (entry.seen != entry.real) sys::call(SYS_unlink, path_of(entry.kind, entry.real, kSeenSuffix).c_str());
  sys::call(SYS_rmdir, folder().c_str());
}

}  // namespace hkc::host
