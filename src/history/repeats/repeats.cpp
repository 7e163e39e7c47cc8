#include "src/history/repeats/repeats.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <climits>
#include <utility>

#include "src/history/recorder/epochs.h"
#include "src/history/recorder/recorder.h"
#include "src/history/repeats/matcher.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/signals.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

using TablePath = sys::FixedText<PATH_MAX>;

// The table, locked against other processes and threads. No checkpoint may find it open, so it blocks
// signals. A holder may be stopped, so after `patience_ns` it does without the lock.
class OpenTable {
 public:
  explicit OpenTable(int64_t patience_ns = 10 * sys::kSecond)
      : mask_(sys::set_signal_mask(sys::kAllSignals)) {
    const TablePath path("{}/{}", current_folder(), repeats::kFileName);
    fd_ = sys::call(SYS_open, path.c_str(), O_RDWR | O_CLOEXEC);
    if (fd_ < 0) return;
    for (int64_t waited = 0; sys::call(SYS_flock, fd_, LOCK_EX | LOCK_NB) == -EWOULDBLOCK;) {
      has_timed_out_ = waited >= patience_ns;
      if (has_timed_out_) break;
      const int64_t nap = std::clamp(waited / 8, sys::kMillisecond / 50, 10 * sys::kMillisecond);
      sys::nap(nap);
      waited += nap;
    }
    size_ = sys::call(SYS_lseek, fd_, 0, SEEK_END);
    mapping_ = sys::call(SYS_mmap, 0, size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0);
  }
  OpenTable(const OpenTable&) = delete;
  OpenTable& operator=(const OpenTable&) = delete;
  ~OpenTable() {
    if (mapping_ > 0) sys::call(SYS_munmap, mapping_, size_);
    if (fd_ >= 0) {
      // A child that another thread has forked meanwhile would keep the lock.
      sys::call(SYS_flock, fd_, LOCK_UN);
      sys::call(SYS_close, fd_);
    }
    sys::set_signal_mask(mask_);
  }

  // Null if there is none.
  repeats::Table* get() const {
    auto* table = reinterpret_cast<repeats::Table*>(mapping_);
    return mapping_ > 0 && table->fits_in(size_) ? table : nullptr;
  }
  bool has_timed_out() const { return has_timed_out_; }

 private:
  sys::SignalSet mask_;
  bool has_timed_out_ = false;
  long fd_ = -1;
  long size_ = 0;
  long mapping_ = 0;
};

// What this process knows of the file with the same index in the table. The table's lock guards it.
struct Progress {
  dev_t device = 0;
  ino_t inode = 0;
  bool is_done = false;
  repeats::Position position;
};

// It is never destroyed, since the program may append while it exits. Zeros make an empty vector.
sys::MappedVector<Progress>& followed_files() {
  using Files = sys::MappedVector<Progress>;
  alignas(Files) static constinit std::array<std::byte, sizeof(Files)> storage{};
  return *reinterpret_cast<Files*>(storage.data());
}

constinit std::atomic<size_t> unfinished_files = 0;

Progress* progress_of(int folder, const char* path) {
  struct stat status{};
  if (unfinished_files.load(std::memory_order_relaxed) == 0 ||
      sys::call(SYS_newfstatat, folder, path, &status, AT_EMPTY_PATH) != 0)
    return nullptr;
  for (Progress& file : followed_files()) {
    if (file.inode == status.st_ino && file.device == status.st_dev && !file.is_done) return &file;
  }
  return nullptr;
}

// Null if another thread has finished with it.
repeats::File* file_of(const OpenTable& open, const Progress& progress) {
  repeats::Table* table = open.get();
  const size_t index = &progress - followed_files().begin();
  return table == nullptr || index >= table->file_count || progress.is_done ? nullptr
                                                                            : &table->files()[index];
}

void finish(Progress& progress) {
  if (!std::atomic_ref(progress.is_done).exchange(true)) --unfinished_files;
}

[[gnu::noinline]] void give_up_matching(const char* path, Progress& progress) {
  const sys::FixedText<PATH_MAX + 256> line(
      "hkc: warning: {} may hold twice what the job appended after its checkpoint, since a stopped process "
      "keeps hkc from comparing\n",
      path);
  sys::write_message(line.view());
  finish(progress);
}

[[gnu::noinline]] uint64_t match_write(int fd, std::span<const iovec> pieces, Progress& progress) {
  const OpenTable open;
  repeats::File* file = file_of(open, progress);
  if (file == nullptr) return 0;
  if (open.has_timed_out()) return give_up_matching(open.get()->at(file->path), progress), 0;
  repeats::Matcher matcher(*open.get(), *file, progress.position);
  uint64_t skipped = 0;
  bool differs = false;
  for (const iovec& piece : pieces) {
    const uint64_t taken = matcher.take({static_cast<const char*>(piece.iov_base), piece.iov_len});
    skipped += taken;
    differs = taken < piece.iov_len;
    if (differs) break;
  }
  if (differs) matcher.diverge(fd);
  if (differs || matcher.is_used_up()) finish(progress);
  return skipped;
}

}  // namespace

void load_repeats() {
  unfinished_files = 0;
  followed_files().clear();
  if (!is_recording()) return;
  const OpenTable open(0);
  repeats::Table* table = open.get();
  if (table == nullptr) return;
  for (const repeats::File& file : table->files()) {
    struct stat status{};
    const bool is_done = file.first == file.end || sys::call(SYS_stat, table->at(file.path), &status) != 0;
    if (!followed_files().push_back({status.st_dev, status.st_ino, is_done})) return;
    if (!is_done) ++unfinished_files;
  }
}

void save_repeats() {
  uint64_t epoch = 0;
  if (followed_files().empty() || !current_epoch(epoch)) return;
  const OpenTable open;
  repeats::Table* table = open.get();
  if (table == nullptr) return;
  // Every rank writes the same.
  const TablePath path("{}/{}/{}", current_folder(), epoch, repeats::kFileName);
  const long fd = sys::call(SYS_open, path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return;
  sys::write_at(fd, table, table->index_size, 0);
  sys::call(SYS_fdatasync, fd);
  sys::call(SYS_close, fd);
}

uint64_t skip_repeated(int fd, std::span<const iovec> pieces) {
  Progress* progress = progress_of(fd, "");
  if (progress == nullptr || (sys::call(SYS_fcntl, fd, F_GETFL) & O_APPEND) == 0) return 0;
  return match_write(fd, pieces, *progress);
}

bool take_repeated_folder(int folder, const char* path) {
  Progress* progress = progress_of(folder, path);
  if (progress == nullptr) return false;
  const OpenTable open;
  repeats::File* file = file_of(open, *progress);
  if (file == nullptr || !std::string_view(open.get()->at(file->path)).ends_with('/')) return false;
  finish(*progress);
  return std::exchange(file->first, file->end) != file->end;
}

}  // namespace hkc::history
