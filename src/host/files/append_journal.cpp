#include "src/host/files/append_journal.h"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <set>

#include "src/base/log.h"
#include "src/host/files/appended.h"
#include "src/host/files/contents.h"
#include "src/host/files/liveness.h"
#include "src/host/signals.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

// The app waits in open() for the hash. A larger file is entered without one, and a restart only warns of it.
constexpr uint64_t kMostHashedAtOpen = 64 << 20;

// Later releases must read this. Only `length` bytes of the path are written.
struct JournalEntry {
  uint64_t check = 0;  // Of all that follows, since a full disk or a kill may cut an entry short.
  uint64_t lineage = 0;
  uint64_t size = 0;
  Hash hash;
  uint16_t length = 0;
  uint8_t hashed = 0;
  uint8_t created = 0;
  std::array<char, kLongestAppendedPath> path{};

  size_t bytes() const { return offsetof(JournalEntry, path) + length; }
  uint64_t checksum() const { return hash_bytes(&lineage, bytes() - sizeof check).low; }
};

// These change only while threads are stopped, or have yet to run.
constinit std::array<char, PATH_MAX> journal_path{};
constinit uint64_t lineage = 0;

bool is_ours_alone(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Keeps checkpoints, the app's handlers and its cancellations from this thread, and its errno as it was.
class Undisturbed {
 public:
  Undisturbed() : mask_(sys::set_signal_mask(sys::kAllSignals)) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation_);
  }
  Undisturbed(const Undisturbed&) = delete;
  Undisturbed& operator=(const Undisturbed&) = delete;
  ~Undisturbed() {
    pthread_setcancelstate(cancellation_, nullptr);
    sys::set_signal_mask(mask_);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancellation_ = PTHREAD_CANCEL_ENABLE;
  sys::SignalSet mask_;
};

std::vector<File> parse_journal(std::string_view bytes, uint64_t wanted_lineage) {
  std::vector<File> files;
  std::set<std::string> seen;
  while (!bytes.empty()) {
    JournalEntry entry;
    std::memcpy(static_cast<void*>(&entry), bytes.data(), std::min(bytes.size(), sizeof entry));
    const bool whole =
        entry.length <= entry.path.size() && entry.bytes() <= bytes.size() && entry.check == entry.checksum();
    bytes.remove_prefix(whole ? entry.bytes() : 1);
    if (!whole || entry.lineage != wanted_lineage) continue;
    const std::string path(entry.path.data(), entry.length);
    if (!seen.insert(path).second) continue;
    files.push_back({.path = path,
                     .size = entry.size,
                     .written = true,
                     .hashed = entry.hashed != 0,
                     .hash = entry.hash,
                     .closed = true,
                     .absent = entry.created != 0});
  }
  return files;
}

}  // namespace

JournalMark mark_journal(const std::string& run_lock) {
  journal_path = {};
  if (run_lock.size() < journal_path.size()) run_lock.copy(journal_path.data(), run_lock.size());
  struct stat status{};
  return {lineage, stat(run_lock.c_str(), &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0};
}

void leave_journal() {
  journal_path = {};
  if (getrandom(&lineage, sizeof lineage, GRND_NONBLOCK) < 0) ++lineage;
}

bool is_journal_open() { return journal_path[0] != 0; }

void enter_in_journal(const char* path, uint64_t size, bool created) {
  if (!is_journal_open()) return;
  const Undisturbed undisturbed;
  JournalEntry entry{.lineage = lineage, .size = size, .created = created};
  entry.length = std::string_view(path).copy(entry.path.data(), entry.path.size());
  entry.hashed = size != 0 && size <= kMostHashedAtOpen && read_aside(path, [&entry](int fd) {
                   const std::optional<Hash> hash = hash_range(fd, 0, entry.size);
                   entry.hash = hash.value_or(Hash{});
                   return hash.has_value();
                 });
  entry.check = entry.checksum();
  keep_run_lock(journal_path.data());
  const Fd journal(open(journal_path.data(),
                        O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                        S_IRUSR | S_IWUSR));
  if (struct stat status{}; journal && fstat(journal.get(), &status) == 0 && is_ours_alone(status))
    sys::call(SYS_write, journal.get(), &entry, entry.bytes());
}

std::vector<File> read_journal(std::span<const std::string> paths, const JournalMark& mark) {
  for (const std::string& path : paths) {
    const Fd journal(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status{};
    if (!journal || fstat(journal.get(), &status) != 0 || !is_ours_alone(status)) continue;
    const auto size = static_cast<uint64_t>(status.st_size);
    if (size <= mark.position) return {};
    sys::MappedVector<char> bytes;
    if (!copy_range(journal.get(), mark.position, size - mark.position, bytes))
      fail(os_error("can't read {}", printable(path)));
    return parse_journal(bytes.bytes(), mark.lineage);
  }
  return {};
}

}  // namespace hkc::host::files
