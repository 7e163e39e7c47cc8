#include "hijack/libc/children/environment.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

#include "src/control/protocol.h"
#include "src/history/moves/moves.h"
#include "src/history/recorder/epochs.h"
#include "src/history/recorder/recorder.h"
#include "src/host/claimed_signals.h"
#include "src/host/stopped/common/new_environment.h"
#include "src/host/stopped/process/clock.h"
#include "src/host/stopped/self/outset.h"
#include "src/ids/ids.h"
#include "src/sys/job_mark.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/syscall.h"

namespace hkc::hijack {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr std::string_view kLibraryPath = "LD_LIBRARY_PATH=";
constexpr const char* kGuestEntry = "_HKC_GUEST=1";
static_assert(std::string_view(kGuestEntry).starts_with(control::kGuestVariable));
// No process has that pid. The root knows itself by its mark.
constexpr const char* kNotFirstEntry = "_HKC_FIRST_PID=0";
static_assert(std::string_view(kNotFirstEntry).starts_with(control::kFirstProcessVariable));
// For the two lists of paths, which grow as they follow moves.
constexpr size_t kTextRoom = 16 << 10;
constexpr size_t kMostAdded = 9;

constinit history::PathBuffer own_path{};

std::array<const char*, 6> own_entries() {
  return {history::environment_entry(), history::moves_entry(), sys::launchers_stderr_entry(),
          ids::environment_entry(),     host::outset_entry(),   host::clocks_entry()};
}

std::string_view prefix_of(std::string_view entry) { return entry.substr(0, entry.find('=') + 1); }

size_t room_for_entries(List environment) {
  return entries_of(environment).size() + kMostAdded + host::count_environment_changes() + 1;
}

// The variable may have come from another machine, as through srun. The mark has not.
void learn_launchers_stderr() {
  const std::string_view told = value_in(environ, prefix_of(sys::launchers_stderr_entry()));
  if (!told.empty() && sys::JobMark::own()) return sys::adopt_launchers_stderr(told);
  sys::note_launchers_stderr();
}

bool has_inheritance() {
  return history::is_recording() || history::has_moves() || host::job_settings().signal != 0 ||
         ids::are_translated() || host::clocks_are_offset();
}

bool is_own_entry(std::string_view entry) {
  return std::ranges::any_of(own_entries(),
                             [&](const char* own) { return entry.starts_with(prefix_of(own)); });
}

// Their changes to files are not the job's, and they work with real ids.
bool is_own_command() {
  history::PathBuffer path{};
  sys::call(SYS_readlink, "/proc/self/exe", path.data(), path.size() - 1);
  const char* name = strrchr(path.data(), '/');
  return name != nullptr &&
         std::ranges::count(std::array<std::string_view, 5>{"/hkc", "/hkc-restart", "/hkc-ptx",
                                                            "/hkc-publish", "/hkc-flush"},
                            name) != 0;
}

// As with main's third argument, from which Go takes its environment: that lacks what the root has added. The
// child would take itself for the root of a job, and a checkpoint would save it alone. `hkc run` means that.
bool would_begin_a_job(List environment) {
  return own_path[0] != '\0' && preloads_hkc(environment) &&
         value_in(environment, prefix_of(kNotFirstEntry)).empty() && sys::JobMark::own() && !is_own_command();
}

// Works on `environ` itself, since bash has a setenv of its own, which is not ready before its main.
void tidy_environment(bool is_guest) {
  const std::span<char* const> inherited = entries_of(environ);
  static char** volatile tidy = nullptr;  // Or a leak checker would report it, once the app has replaced it.
  tidy = new char*[inherited.size() + own_entries().size() + 1]{};
  char** end = tidy;
  for (char* entry : inherited) {
    const std::string_view text = entry;
    if (is_own_entry(text) || text == kGuestEntry) continue;
    if (!is_guest || !text.starts_with(kPreload)) {
      *end++ = entry;
    } else if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
      *end++ = strdup(std::string(kPreload).append(text.substr(colon + 1)).c_str());
    }
  }
  if (!is_guest) {
    for (const char* own : own_entries()) *end++ = const_cast<char*>(own);
  }
  environ = tidy;
}

// Builds entries whose values are lists of paths.
class ListWriter {
 public:
  explicit ListWriter(std::span<char> room) : room_(room) {}

  // `first`, if any, and then the paths of `list`, as they are called now. Null if there is no room.
  char* write(std::string_view prefix, std::string_view first, std::string_view list) {
    char* const start = room_.data();
    put(prefix);
    put_path(first);
    if (!first.empty() && !list.empty()) put(":");
    while (!list.empty()) {
      const std::string_view path = list.substr(0, list.find(':'));
      put_path(path);
      put(list.substr(path.size(), 1));
      list.remove_prefix(std::min(list.size(), path.size() + 1));
    }
    put(std::string_view("\0", 1));
    return room_.empty() ? nullptr : start;
  }

 private:
  void put(std::string_view text) { room_ = room_.subspan(text.copy(room_.data(), room_.size())); }

  void put_path(std::string_view path) {
    history::PathBuffer old{};
    history::PathBuffer moved;
    if (!path.starts_with('/') || path.size() >= old.size()) return put(path);
    path.copy(old.data(), path.size());
    put(history::follow_moves(old.data(), moved));
  }

  std::span<char> room_;
};

}  // namespace

std::span<char* const> entries_of(List list) {
  size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return {list, count};
}

bool join_parent() {
  if (is_own_command()) {
    ids::adopt({});
    return false;
  }
  if (Dl_info own{};
      dladdr(own_path.data(), &own) == 0 || realpath(own.dli_fname, own_path.data()) == nullptr)
    own_path[0] = '\0';
  learn_launchers_stderr();
  // A launcher may have copied the variable to another machine, where no job has marked the process.
  if (const std::string_view clocks = value_in(environ, prefix_of(host::clocks_entry()));
      !clocks.empty() && sys::JobMark::own())
    host::inherit_clocks(clocks);
  history::inherit_moves(value_in(environ, prefix_of(history::moves_entry())));
  if (const std::string_view joined = value_in(environ, prefix_of(history::environment_entry()));
      !joined.empty())
    history::join_parent(joined);
  const bool is_guest = !value_in(environ, prefix_of(kGuestEntry)).empty();
  tidy_environment(is_guest);
  return is_guest;
}

bool needs_following(List environment) {
  return has_inheritance() || (own_path[0] != '\0' && !preloads_hkc(environment));
}

std::string_view value_in(List environment, std::string_view prefix) {
  for (const std::string_view entry : entries_of(environment)) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return {};
}

bool preloads_hkc(List environment) {
  return value_in(environment, kPreload).find("libhkc") != std::string_view::npos;
}

// The loader takes a space for a separator. After a chroot() or on another machine, the library may be gone.
bool can_add_preload() {
  history::PathBuffer moved;
  const char* path = history::follow_moves(own_path.data(), moved);
  return strpbrk(path, " :") == nullptr && sys::call(SYS_access, path, R_OK) == 0;
}

size_t room_for(List environment) {
  return room_for_entries(environment) + (needs_following(environment) ? kTextRoom / sizeof(char*) : 0);
}

List child_environment(List environment, bool add_preload, std::span<char*> room) {
  const std::span<char* const> given = entries_of(environment);
  const std::span<char*> text = room.subspan(room_for_entries(environment));
  ListWriter lists({reinterpret_cast<char*>(text.data()), text.size_bytes()});
  char* const preload =
      add_preload ? lists.write(kPreload, own_path.data(), value_in(environment, kPreload)) : nullptr;
  char** end = room.data();
  bool had_own_entries = false;
  // As opposed to a copy that the program keeps, which `hkc-restart --env` has not reached.
  const bool is_live = environment == environ && std::ranges::count(given, own_entries()[0]) != 0;
  for (char* entry : given) {
    if (!is_live) entry = host::updated_entry(entry);
    const std::string_view prefix = prefix_of(entry);
    had_own_entries |= is_own_entry(entry);
    if (is_own_entry(entry) || (preload != nullptr && prefix == kPreload)) continue;
    const bool may_move = history::has_moves() && (prefix == kPreload || prefix == kLibraryPath);
    char* const moved = may_move ? lists.write(prefix, "", entry + prefix.size()) : nullptr;
    *end++ = moved != nullptr ? moved : entry;
  }
  if (had_own_entries && !is_live) end = host::append_added_entries(given, end);
  if (preload != nullptr) {
    *end++ = preload;
    *end++ = const_cast<char*>(kGuestEntry);
  }
  if (would_begin_a_job(environment)) *end++ = const_cast<char*>(kNotFirstEntry);
  if (had_own_entries || preload != nullptr || (has_inheritance() && preloads_hkc(environment))) {
    for (const char* own : own_entries()) *end++ = const_cast<char*>(own);
  }
  *end = nullptr;
  return room.data();
}

}  // namespace hkc::hijack
