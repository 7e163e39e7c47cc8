#include "hijack/libc/ids/proc.h"

#include <dirent.h>

#include <cstdlib>
#include <cstring>

#include "src/ids/proc.h"
#include "src/ids/program.h"
#include "src/sys/text.h"

namespace hkc::hijack {
namespace {

using ids::Numbering;
using ids::ProcPath;

std::string_view seen_path(int folder, std::string_view path, std::span<char> room) {
  return ids::translate_path(ids::numbering(), &Numbering::seen, folder, path, room);
}

// A name may grow, so it needs other room, which must last until that folder is read again.
constinit std::array<dirent64, 64> renamed_entries{};

long reads_folder(Call& call) {
  const long result = call();
  const auto* entry = reinterpret_cast<const dirent64*>(result);
  if (entry == nullptr || !call.is_apps() || !ids::are_virtual()) return result;
  const int folder = dirfd(call.argument<DIR*>(0));
  std::array<char, 16> room;
  const std::string_view name = seen_path(folder, entry->d_name, room);
  if (name.empty()) return result;
  dirent64& renamed = renamed_entries[folder % renamed_entries.size()];
  std::memcpy(&renamed, entry, offsetof(dirent64, d_name));
  std::memcpy(renamed.d_name, name.data(), name.size() + 1);
  renamed.d_reclen = sys::round_up(offsetof(dirent64, d_name) + name.size() + 1, alignof(dirent64));
  return reinterpret_cast<long>(&renamed);
}

}  // namespace

long reads_link(Call& call) {
  char* const target = call.get<char*>('b');
  const auto room = call.get<size_t>('n');
  const char* link = call.path().path;
  if (ids::is_program(link) && room != 0) return static_cast<long>(std::string_view(link).copy(target, room));
  const long size = call();
  if (size <= 0 || !call.is_apps() || !ids::are_virtual()) return size;
  // These two lead to a name within /proc.
  const bool is_relative =
      link == std::string_view("/proc/self") || link == std::string_view("/proc/thread-self");
  if (!is_relative && target[0] != '/') return size;
  const std::string_view prefix = is_relative ? "/proc/" : "";
  ProcPath shown;
  const sys::FixedText<sizeof shown + 1> whole("{}{}", prefix, std::string_view(target, size));
  const std::string_view seen = seen_path(AT_FDCWD, whole.view(), shown);
  return seen.empty() ? size : static_cast<long>(seen.copy(target, room, prefix.size()));
}

long resolves_path(Call& call) {
  auto* resolved = reinterpret_cast<char*>(call());
  ProcPath shown;
  if (resolved != nullptr && call.is_apps() && ids::are_virtual() &&
      !seen_path(AT_FDCWD, resolved, shown).empty()) {
    if (resolved == call.get<char*>('b')) {
      std::memcpy(resolved, shown.data(), strlen(shown.data()) + 1);
    } else {
      free(resolved);
      resolved = strdup(shown.data());
    }
  }
  return reinterpret_cast<long>(resolved);
}

HKC_FUNCTION(readdir, "", reads_folder)
HKC_ALIAS(readdir64, readdir)

}  // namespace hkc::hijack
