#include "src/host/stopped/files/written.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <ctime>

#include "src/base/hash.h"
#include "src/history/moves/moves.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::host::files {
namespace {

// A set of texts, by their hashes. Two threads may add one text twice, which does no harm.
class KeySet {
 public:
  static constexpr size_t kSlots = 8192;

  // Calls `fill` with the slot that a new text gets, before anyone can find it there. False if there is none.
  bool add(std::string_view text, const auto& fill) {
    const uint64_t key = key_of(text);
    if (contains(key)) return true;
    for (size_t probe = 0; probe < kProbes; ++probe) {
      const size_t slot = slot_of(key, probe);
      if (uint64_t vacant = kVacant;
          keys_[slot] != kVacant || !keys_[slot].compare_exchange_strong(vacant, kBeingFilled))
        continue;
      fill(slot);
      keys_[slot] = key;
      return true;
    }
    return false;
  }

  void remove(std::string_view text) {
    const uint64_t key = key_of(text);
    for (size_t probe = 0; probe < kProbes; ++probe) {
      if (std::atomic<uint64_t>& held = keys_[slot_of(key, probe)]; held == key) held = kVacant;
    }
  }

  bool contains(std::string_view text) const { return contains(key_of(text)); }
  bool is_filled(size_t slot) const { return keys_[slot] > kBeingFilled; }

 private:
  static constexpr size_t kProbes = 32;
  static constexpr uint64_t kVacant = 0;
  static constexpr uint64_t kBeingFilled = 1;

  static uint64_t key_of(std::string_view text) { return hash_bytes(text).low | 2; }
  static size_t slot_of(uint64_t key, size_t probe) { return ((key >> 2) + probe) % kSlots; }

  bool contains(uint64_t key) const {
    for (size_t probe = 0; probe < kProbes; ++probe) {
      if (keys_[slot_of(key, probe)] == key) return true;
    }
    return false;
  }

  std::array<std::atomic<uint64_t>, kSlots> keys_{};
};

using WrittenPath = std::array<char, 512>;

constinit KeySet written_keys;
constinit std::array<WrittenPath, KeySet::kSlots> written_paths{};
constinit KeySet temporary_names;  // Apart, so that other files can't crowd them out.
constinit std::atomic<uint64_t> unseen{0};
constinit std::array<std::atomic<bool>, STDERR_FILENO + 1> reopened{};

constinit int64_t started_ns = 0;
constinit std::array<char, PATH_MAX> temporary_text{};
constinit std::string_view temporary;

std::string_view without_last_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

// The hooks give paths as they are after a move. It is a function apart because of its buffer.
[[gnu::noinline]] bool is_moved_temporary_folder(std::string_view folder) {
  history::PathBuffer buffer;
  return folder == history::follow_moves(temporary_text.data(), buffer);
}

// Empty unless `path` lies right in the temporary folder.
std::string_view temporary_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {};
  const std::string_view folder = without_last_slashes(path.substr(0, slash + 1));
  const bool inside = folder == temporary || (history::has_moves() && is_moved_temporary_folder(folder));
  return inside ? path.substr(slash + 1) : std::string_view();
}

// "a/" for "/tmp/a/b/c". Empty unless `path` lies that deep in the temporary folder.
std::string_view temporary_subfolder(std::string_view path) {
  if (!path.starts_with(temporary) || !path.substr(temporary.size()).starts_with('/')) return {};
  path.remove_prefix(temporary.size() + 1);
  return path.substr(0, path.find('/') + 1);
}

// 0 unless `path` is a name of stdout or stderr.
int stream_named(std::string_view path) {
  if (path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1") return STDOUT_FILENO;
  if (path == "/dev/stderr" || path == "/dev/fd/2" || path == "/proc/self/fd/2") return STDERR_FILENO;
  return 0;
}

void remember_path(std::string_view path) {
  const auto fill = [path](size_t slot) {
    WrittenPath& text = written_paths[slot];
    text[path.copy(text.data(), path.size())] = '\0';
  };
  if (path.size() >= sizeof(WrittenPath) || !written_keys.add(path, fill)) ++unseen;
}

// Only a system call could tell which folder a descriptor stands for.
bool is_relative_to_descriptor(int folder, const char* path) { return folder != AT_FDCWD && path[0] != '/'; }

}  // namespace

void note_start() noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  started_ns = sys::to_nanoseconds(now);
  const char* variable = std::getenv("TMPDIR");
  const std::string_view folder = without_last_slashes(variable && variable[0] == '/' ? variable : "/tmp");
  temporary = {temporary_text.data(), folder.copy(temporary_text.data(), temporary_text.size() - 1)};
}

void note_written(int folder, const char* path) noexcept {
  if (path == nullptr || is_relative_to_descriptor(folder, path)) return note_unseen_writer();
  const std::string_view text = without_last_slashes(path);
  if (const int stream = stream_named(text)) {
    reopened[stream] = true;
    return;
  }
  for (const std::string_view name : {temporary_name(text), temporary_subfolder(text)}) {
    if (!name.empty()) temporary_names.add(name, [](size_t) {});
  }
  remember_path(text);
}

void note_removed(int folder, const char* path) noexcept {
  if (path == nullptr || is_relative_to_descriptor(folder, path)) return note_unseen_writer();
  const std::string_view text = without_last_slashes(path);
  if (const std::string_view name = temporary_name(text); !name.empty()) {
    temporary_names.remove(name);
    temporary_names.remove(sys::FixedText<NAME_MAX + 2>("{}/", name).view());
  }
  written_keys.remove(text);
  // The removal is a change to its folder.
  const size_t slash = text.rfind('/');
  remember_path(slash == std::string_view::npos ? "." : without_last_slashes(text.substr(0, slash + 1)));
}

void note_unseen_writer() noexcept { ++unseen; }

int64_t start_ns() { return started_ns; }
const char* temporary_folder_at_start() { return temporary_text.data(); }
bool has_written_temporary(std::string_view name) { return temporary_names.contains(name); }
bool has_reopened(int stream) { return reopened[stream]; }
uint64_t unseen_writes() { return unseen; }

void for_each_written(void (*visit)(void*, const char*), void* context) {
  for (size_t slot = 0; slot < KeySet::kSlots; ++slot) {
    if (written_keys.is_filled(slot)) visit(context, written_paths[slot].data());
  }
}

void list_written(sys::MappedVector<char>& list) {
  char here[PATH_MAX];
  const bool knows_here = sys::call(SYS_getcwd, here, sizeof here) > 0;
  for (size_t slot = 0; slot < KeySet::kSlots; ++slot) {
    const std::string_view path = written_keys.is_filled(slot) ? written_paths[slot].data() : "";
    if (path.empty() || (path[0] != '/' && !knows_here)) continue;
    if (path[0] != '/') list.append(sys::FixedText<PATH_MAX>("{}/", here).view());
    list.append({path.data(), path.size() + 1});
  }
}

void adopt_written(std::string_view list) {
  for (size_t end = 0; (end = list.find('\0')) != std::string_view::npos; list.remove_prefix(end + 1))
    note_written(AT_FDCWD, list.data());
}

}  // namespace hkc::host::files
