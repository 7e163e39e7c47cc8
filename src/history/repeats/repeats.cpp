#include "src/history/repeats/repeats.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <utility>

#include "src/history/recorder/epochs.h"
#include "src/history/recorder/recorder.h"
#include "src/history/repeats/table.h"
#include "src/sys/io.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"
#include "src/sys/text.h"

namespace hkc::history {
namespace {

using repeats::Range;
using TablePath = sys::FixedText<PATH_MAX>;

constexpr uint64_t kNoRange = UINT64_MAX;

// The table, locked against other processes and threads. No checkpoint may find it open, so it blocks
// signals.
class OpenTable {
 public:
  OpenTable() : mask_(sys::set_signal_mask(sys::kAllSignals)) {
    const TablePath path("{}/{}", current_folder(), repeats::kFileName);
    fd_ = sys::call(SYS_open, path.c_str(), O_RDWR | O_CLOEXEC);
    if (fd_ < 0) return;
    sys::call(SYS_flock, fd_, LOCK_EX);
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

 private:
  sys::SignalSet mask_;
  long fd_ = -1;
  long size_ = 0;
  long mapping_ = 0;
};

// What this process knows of the file with the same index in the table. The table's lock guards it.
struct Progress {
  dev_t device = 0;
  ino_t inode = 0;
  bool is_done = false;
  uint64_t last_range = kNoRange;  // The one that it last repeated from.
  uint64_t open_line = 0;          // How many bytes it has left out since the last newline.
};

// It is never destroyed, since the program may append while it exits. Zeros make an empty vector.
sys::MappedVector<Progress>& followed_files() {
  using Files = sys::MappedVector<Progress>;
  alignas(Files) static constinit std::array<std::byte, sizeof(Files)> storage{};
  return *reinterpret_cast<Files*>(storage.data());
}

constinit std::atomic<size_t> unfinished_files = 0;

// Compares one write with the ranges of one file.
class Matcher {
 public:
  Matcher(repeats::Table& table, repeats::File& file, Progress& progress)
      : table_(table), file_(file), progress_(progress) {}

  // Returns how much of `data` repeats the ranges.
  uint64_t take(std::string_view data) {
    uint64_t taken = 0;
    while (taken < data.size()) {
      Range* range = find(data.substr(taken));
      if (range == nullptr) break;
      const std::string_view same = data.substr(taken, range->left());
      const size_t newline = same.rfind('\n');
      if (range != last_range()) progress_.open_line = 0;
      progress_.open_line =
          newline == same.npos ? progress_.open_line + same.size() : same.size() - newline - 1;
      progress_.last_range = range - all_ranges();
      range->from += same.size();
      taken += same.size();
      pass_messages(*range);
    }
    while (!is_used_up() && pending().front().left() == 0) ++file_.first;
    return taken;
  }

  bool is_used_up() const { return file_.first == file_.end; }

  // The process is about to append something else to `fd`. That is no surprise if only other processes have
  // anything left to repeat.
  void diverge(int fd) {
    if (is_used_up() || (last_range() != nullptr && own_next() == nullptr)) return;
    begin_line_again(fd);
    if (std::exchange(file_.has_diverged, 1) != 0) return;
    const sys::FixedText<PATH_MAX + 256> line(
        "hkc: warning: {} keeps what the job appended after its checkpoint, since others append to it too; "
        "the job now appends something else, so it may hold both\n",
        table_.at(file_.path));
    sys::call(SYS_write, 2, line.c_str(), line.view().size());
  }

 private:
  std::span<Range> pending() const { return table_.ranges_of(file_); }
  Range* all_ranges() const { return pending().data() - file_.first; }
  Range* last_range() const {
    return progress_.last_range == kNoRange ? nullptr : all_ranges() + progress_.last_range;
  }
  std::string_view bytes_of(const Range& range) const {
    return {table_.at(range.copy_end - range.left()), range.left()};
  }

  bool begins_alike(const Range& range, std::string_view data) const {
    return range.left() != 0 && bytes_of(range).substr(0, data.size()) == data.substr(0, range.left());
  }

  // hkc's own lines on standard error are not repeated.
  void pass_messages(Range& range) {
    for (size_t end = 0;
         bytes_of(range).starts_with("hkc: ") && (end = bytes_of(range).find('\n') + 1) != 0;) {
      range.from += end;
      if (&range == last_range()) progress_.open_line = 0;
    }
  }

  // The next range of the process that this one has turned out to be.
  Range* own_next() const {
    if (last_range() == nullptr) return nullptr;
    for (Range* range = last_range(); range < all_ranges() + file_.end; ++range) {
      if (range->writer == last_range()->writer && range->left() != 0) return range;
    }
    return nullptr;
  }

  Range* find(std::string_view data) {
    if (Range* own = own_next(); own != nullptr && begins_alike(*own, data)) return own;
    for (Range& range : pending()) {
      pass_messages(range);
      if (begins_alike(range, data)) return &range;
    }
    return is_used_up() ? nullptr : past_heading(pending().front(), data);
  }

  // A program may write a heading only to an empty file, which this one no longer is.
  Range* past_heading(Range& range, std::string_view data) const {
    const size_t newline = bytes_of(range).find('\n');
    if (range.from != 0 || newline == std::string_view::npos) return nullptr;
    Range rest = range;
    rest.from = newline + 1;
    if (!begins_alike(rest, data)) return nullptr;
    range = rest;
    return &range;
  }

  // The start of a line of text may have been left out before its end proved to differ.
  void begin_line_again(int fd) const {
    if (progress_.open_line == 0) return;
    const std::string_view start(bytes_of(*last_range()).data() - progress_.open_line, progress_.open_line);
    if (start.find('\0') != std::string_view::npos) return;
    begin({.kind = Change::Kind::write, .fd = fd, .length = start.size()});
    end(std::max(sys::call(SYS_write, fd, start.data(), start.size()), -1L));
  }

  repeats::Table& table_;
  repeats::File& file_;
  Progress& progress_;
};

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
  progress.is_done = true;
  --unfinished_files;
}

[[gnu::noinline]] uint64_t match_write(int fd, std::span<const iovec> pieces, Progress& progress) {
  const OpenTable open;
  repeats::File* file = file_of(open, progress);
  if (file == nullptr) return 0;
  Matcher matcher(*open.get(), *file, progress);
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
  const OpenTable open;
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
