#include "hijack/libc/ids/proc.h"

#include <dirent.h>

#include <climits>
#include <cstdlib>
#include <cstring>

#include "hijack/libc/ids/hidden_descriptors.h"
#include "src/elf/loaded_object.h"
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

// False if the entry keeps its name. `path` leads to it from `folder`.
bool rename_entry(const dirent64& entry, int folder, std::string_view path, dirent64& renamed) {
  ProcPath room;
  std::string_view name = seen_path(folder, path, room);
  if (name.empty()) return false;
  name.remove_prefix(name.rfind('/') + 1);
  std::memcpy(&renamed, &entry, offsetof(dirent64, d_name));
  std::memcpy(renamed.d_name, name.data(), name.size() + 1);
  renamed.d_reclen = sys::round_up(offsetof(dirent64, d_name) + name.size() + 1, alignof(dirent64));
  return true;
}

}  // namespace

long reads_folder(Call& call) {
  const long result = call();
  const auto* entry = reinterpret_cast<const dirent64*>(result);
  if (entry == nullptr || (entry->d_type != DT_LNK && !ids::are_virtual()) || !call.is_apps()) return result;
  const int folder = dirfd(call.argument<DIR*>(0));
  if (is_hidden_descriptor(*entry, folder, entry->d_name)) return reads_folder(call);
  if (!ids::are_virtual()) return result;
  dirent64& renamed = renamed_entries[folder % renamed_entries.size()];
  return rename_entry(*entry, folder, entry->d_name, renamed) ? reinterpret_cast<long>(&renamed) : result;
}

long scans_folder(Call& call) {
  const auto count = static_cast<int>(call());
  if (count <= 0 || !call.is_apps()) return count;
  const history::At at = call.path();
  dirent64** const entries = *call.get<dirent64***>('b');
  int kept = 0;
  for (dirent64* entry : std::span(entries, count)) {
    dirent64 renamed;
    const sys::FixedText<sizeof(ProcPath) + 1> path("{}/{}", at.path, &entry->d_name[0]);
    if (is_hidden_descriptor(*entry, at.folder, path.c_str())) {
      free(entry);
      continue;
    }
    if (ids::are_virtual() && rename_entry(*entry, at.folder, path.view(), renamed)) {
      if (void* larger = realloc(entry, renamed.d_reclen))
        entry = static_cast<dirent64*>(std::memcpy(larger, &renamed, renamed.d_reclen));
    }
    entries[kept++] = entry;
  }
  return kept;
}

const char* real_library_name(const char* name, const void* caller) {
  if (name == nullptr || !ids::are_virtual() || caller_at(caller) != Caller::app) return nullptr;
  ProcPath room;
  if (name[0] == '/' && ids::real_path(AT_FDCWD, name, room) == room.data()) return strdup(room.data());
  for (const std::string_view origin : {"$ORIGIN/", "${ORIGIN}/"}) {
    const char* program =
        std::string_view(name).starts_with(origin) ? ids::program_behind("/proc/self/exe") : nullptr;
    if (program == nullptr || !elf::LoadedObject::program().holds(reinterpret_cast<uintptr_t>(caller), 1))
      continue;
    const std::string_view folder(program, strrchr(program, '/'));
    return strdup(sys::FixedText<PATH_MAX>("{}/{}", folder, name + origin.size()).c_str());
  }
  return nullptr;
}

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

}  // namespace hkc::hijack
