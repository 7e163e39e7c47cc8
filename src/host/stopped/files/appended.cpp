#include "src/host/stopped/files/appended.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "src/base/hash.h"
#include "src/host/records/journal.h"
#include "src/host/stopped/files/append_journal.h"
#include "src/sys/syscall.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

constexpr size_t kMostAppended = 1024;
constexpr uint64_t kVacant = 0;
constexpr uint64_t kBeingFilled = 1;
using AppendedPath = std::array<char, kLongestAppendedPath + 2>;

// Else a hash of the path. Two threads may note one path twice, which does no harm.
constinit std::array<std::atomic<uint64_t>, kMostAppended> appended_keys{};
constinit std::array<AppendedPath, kMostAppended> appended_paths{};

}  // namespace

bool is_yet_to_be_created(int folder, const char* path) {
  struct stat status{};
  return is_journal_open() &&
         sys::call(SYS_newfstatat, folder, path, &status, AT_SYMLINK_NOFOLLOW) == -ENOENT;
}

void note_appended(int fd, bool created) {
  struct stat status{};
  if (sys::call(SYS_fstat, fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink == 0) return;
  const sys::FixedText<64> link("/proc/thread-self/fd/{}", fd);
  AppendedPath path{};
  const long size = sys::call(SYS_readlink, link.c_str(), path.data(), path.size() - 1);
  if (size <= 0 || static_cast<size_t>(size) == path.size() - 1) return;

  const uint64_t key = hash_bytes(path.data(), size).low | 2;
  if (std::ranges::any_of(appended_keys, [&](const auto& known) { return known == key; })) return;
  for (size_t slot = 0; slot < kMostAppended; ++slot) {
    uint64_t expected = kVacant;
    if (appended_keys[slot] != kVacant ||
        !appended_keys[slot].compare_exchange_strong(expected, kBeingFilled))
      continue;
    appended_paths[slot] = path;
    // Before another thread can find it noted, and write to it.
    enter_in_journal(path.data(), status.st_size, created && status.st_size == 0);
    appended_keys[slot] = key;
    return;
  }
}

void for_each_appended(bool (*visit)(void*, const char*), void* context) {
  for (size_t slot = 0; slot < kMostAppended; ++slot) {
    if (appended_keys[slot] > kBeingFilled && !visit(context, appended_paths[slot].data()))
      appended_keys[slot] = kVacant;
  }
}

void forget_appended() {
  for_each_appended([](void*, const char*) { return false; }, nullptr);
  leave_journal();
}

}  // namespace hkc::host::files
