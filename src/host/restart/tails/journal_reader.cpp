#include "src/host/restart/tails/journal_reader.h"

#include <fcntl.h>

#include <cstring>
#include <set>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/host/records/journal.h"
#include "src/host/stopped/files/contents.h"
#include "src/sys/mapped_vector.h"

namespace hkc::host::files {
namespace {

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
