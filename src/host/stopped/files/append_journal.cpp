#include "src/host/stopped/files/append_journal.h"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "src/base/file.h"
#include "src/host/records/journal.h"
#include "src/host/stopped/files/contents.h"
#include "src/host/stopped/files/run_lock.h"
#include "src/host/stopped/process/signals.h"
#include "src/sys/signals.h"
#include "src/sys/syscall.h"

namespace hkc::host::files {
namespace {

// The app waits in open() for the hash. A larger file is entered without one, and a restart only warns of it.
constexpr uint64_t kMostHashedAtOpen = 64 << 20;

// These change only while threads are stopped, or have yet to run.
constinit std::array<char, PATH_MAX> journal_path{};
constinit uint64_t lineage = 0;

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

}  // namespace hkc::host::files
