#include "src/history/unseen/listing/listing.h"

#include <algorithm>
#include <climits>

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
  const PathSet exempt(listing, [](const ListingEntry& entry) { return entry.kind == ListingEntry::exempt; });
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

}  // namespace hkc::history
