#include "src/history/unseen/listing/listing.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "src/base/hash.h"
#include "src/sys/io.h"
#include "src/sys/proc.h"
#include "src/sys/text.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// The hashes of some paths.
class PathSet {
 public:
  template <class Wanted>
  PathSet(std::string_view listing, const Wanted& wanted) {
    while (!listing.empty()) {
      if (const ListingEntry entry = take_entry(listing); wanted(entry))
        keys_.push_back(hash_bytes(entry.path).low);
    }
    std::ranges::sort(keys_);
  }

  bool has(std::string_view path) const { return std::ranges::binary_search(keys_, hash_bytes(path).low); }

 private:
  sys::MappedVector<uint64_t> keys_;
};

bool has_changed(const ListingEntry& entry) {
  struct stat status{};
  sys::call(SYS_lstat, entry.path.data(), &status);
  return stamp_of(status, entry.kind) != entry.stamp;
}

// How many bytes of dirty pages an entry accounts for.
uint64_t bytes_explained_by(const ListingEntry& entry, int64_t start_ns) {
  // Linux may count a whole huge page for one byte.
  constexpr uint64_t kSlack = 4 << 20;
  constexpr uint64_t kAnyAmount = uint64_t{1} << 48;
  struct stat status{};
  sys::call(SYS_lstat, entry.path.data(), &status);
  // Files may have come and gone in a folder.
  if (S_ISDIR(status.st_mode)) return sys::to_nanoseconds(status.st_mtim) >= start_ns ? kAnyAmount : 0;
  if (stamp_of(status, entry.kind) != entry.stamp) return status.st_size + kSlack;
  // Where ext4 has no journal, a new time of access dirties a page.
  return sys::to_nanoseconds(status.st_atim) >= start_ns ? sys::kPageSize : 0;
}

}  // namespace

uint64_t stamp_of(const struct stat& status, ListingEntry::Kind kind) {
  if (status.st_mode == 0) return 0;
  const int64_t facts[] = {static_cast<int64_t>(status.st_ino), status.st_mode, status.st_size,
                           sys::to_nanoseconds(status.st_mtim), sys::to_nanoseconds(status.st_ctim)};
  // Devices, FIFOs and sockets keep nothing of what is written to them.
  const bool has_contents =
      S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && kind == ListingEntry::single);
  return hash_bytes(facts, has_contents ? sizeof facts : 2 * sizeof facts[0]).low;
}

void append_entry(sys::MappedVector<char>& listing, const ListingEntry& entry) {
  const char kind = entry.kind;
  listing.append(sys::FixedText<32>("{} {} ", entry.stamp, std::string_view(&kind, 1)).view());
  listing.append(entry.path);
  listing.push_back('\0');
}

ListingEntry take_entry(std::string_view& listing) {
  const size_t end = listing.find('\0');
  std::string_view text = listing.substr(0, end);
  listing.remove_prefix(std::min(listing.size(), text.size() + 1));
  const uint64_t stamp = sys::take_number(text);
  if (end == std::string_view::npos || text.size() < 2) return {.kind = ListingEntry::exempt};
  return {stamp, static_cast<ListingEntry::Kind>(text[0]), text.substr(2)};
}

bool find_changes(const char* file, ChangeVisitor visit, const void* context) {
  sys::MappedVector<char> text;
  if (sys::read_proc(file, text) != 0) return false;
  std::string_view listing = text.bytes();
  const std::string_view program = take_entry(listing).path;
  const PathSet listed(listing, [](const ListingEntry&) { return true; });
  const PathSet exempt(listing, [](const ListingEntry& entry) {
    return entry.kind != ListingEntry::single && entry.kind != ListingEntry::folder;
  });
  while (!listing.empty()) {
    const ListingEntry entry = take_entry(listing);
    if (exempt.has(entry.path)) continue;
    if (has_changed(entry)) {
      visit(context, entry.path, program);
    } else if (entry.kind == ListingEntry::folder) {
      sys::for_each_name(entry.path.data(), [&](std::string_view name) {
        const sys::FixedText<PATH_MAX> path("{}/{}", entry.path == "/" ? "" : entry.path, name);
        if (!listed.has(path.view())) visit(context, path.view(), program);
      });
    }
  }
  return true;
}

sys::FixedText<80> entry_for(const Start& start) {
  return sys::FixedText<80>("{} b {} {}", start.time_ns, start.parent, start.blocks);
}

sys::FixedText<PATH_MAX> find_writer_elsewhere(const char* file, pid_t parent, uint64_t blocks) {
  constexpr uint64_t kBlockSize = 512;
  sys::MappedVector<char> text;
  if (blocks == 0 || sys::read_proc(file, text) != 0) return {};
  ListingEntry start;
  for (std::string_view listing = text.bytes(); !listing.empty();) start = take_entry(listing);
  if (start.kind != ListingEntry::start || std::cmp_not_equal(sys::take_number(start.path), parent))
    return {};
  uint64_t explained = sys::take_number(start.path) * kBlockSize;
  std::string_view listing = text.bytes();
  const std::string_view program = take_entry(listing).path;
  while (!listing.empty() && explained < blocks * kBlockSize) {
    const ListingEntry entry = take_entry(listing);
    if (entry.kind != ListingEntry::exempt && entry.kind != ListingEntry::start)
      explained += bytes_explained_by(entry, static_cast<int64_t>(start.stamp));
  }
  return sys::FixedText<PATH_MAX>("{}", explained < blocks * kBlockSize ? program : "");
}

}  // namespace hkc::history
