#include "src/history/repeats/offer/offer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/size_limit.h"
#include "src/history/repeats/table.h"
#include "src/sys/io.h"
#include "src/sys/text.h"

namespace hkc::history {
namespace {

using RangesByPath = std::map<std::string, std::vector<repeats::Range>>;

RangesByPath read_index(const std::string& path, const MapPath& map_path) {
  Result<std::string> bytes = read_within(path, {1 << 30, "an index of a file history"});
  if (!bytes) return {};
  auto& table = *reinterpret_cast<repeats::Table*>(bytes->data());
  if (!table.fits_in(bytes->size())) return {};
  RangesByPath found;
  for (const repeats::File& file : table.files()) {
    const std::span ranges = table.ranges_of(file);
    if (file.has_diverged == 0) found[map_path(table.at(file.path))].assign(ranges.begin(), ranges.end());
  }
  return found;
}

void remove_overlaps(std::vector<repeats::Range>& ranges, uint64_t file_size) {
  std::ranges::sort(ranges, {}, &repeats::Range::from);
  uint64_t covered = 0;
  for (repeats::Range& range : ranges) {
    range.from = std::max(range.from, covered);
    range.to = std::min(range.to, file_size);
    covered = std::max(covered, range.to);
  }
  std::erase_if(ranges, [](const repeats::Range& range) { return range.from >= range.to; });
}

// Where writes that were in flight can have come to lie: between the `sure` ranges, which are in order.
std::vector<repeats::Range> gaps_for(const std::vector<repeats::Range>& in_flight,
                                     const std::vector<repeats::Range>& sure, uint64_t file_size) {
  std::vector<repeats::Range> gaps;
  for (repeats::Range rest : in_flight) {
    const auto add_until = [&](uint64_t end) {
      end = std::min({end, rest.to, file_size});
      if (end >= rest.from + rest.in_flight) gaps.push_back({rest.from, end, rest.writer, rest.in_flight});
    };
    for (const repeats::Range& range : sure) {
      add_until(range.from);
      rest.from = std::max(rest.from, range.to);
    }
    add_until(file_size);
  }
  return gaps;
}

// Sorts the ranges, and drops what is listed twice or is not in the file.
void tidy(RangesByPath& all) {
  for (auto& [path, ranges] : all) {
    struct stat status{};
    const uint64_t size = stat(path.c_str(), &status) == 0 ? status.st_size : 0;
    if (path.ends_with('/')) {
      ranges.resize(S_ISDIR(status.st_mode) && !ranges.empty() ? 1 : 0);
      continue;
    }
    std::vector<repeats::Range> in_flight;
    std::ranges::copy_if(ranges, std::back_inserter(in_flight), &repeats::Range::in_flight);
    std::erase_if(ranges, [](const repeats::Range& range) { return range.in_flight != 0; });
    remove_overlaps(ranges, size);
    const std::vector<repeats::Range> gaps = gaps_for(in_flight, ranges, size);
    ranges.insert(ranges.end(), gaps.begin(), gaps.end());
    std::ranges::stable_sort(ranges, {}, &repeats::Range::from);
  }
  std::erase_if(all, [](const auto& entry) { return entry.second.empty(); });
}

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string encode_index(const RangesByPath& all) {
  repeats::Table table{.file_count = all.size()};
  std::string paths;
  for (const auto& [path, ranges] : all) {
    table.range_count += ranges.size();
    paths += path + '\0';
  }
  uint64_t path_at =
      sizeof table + all.size() * sizeof(repeats::File) + table.range_count * sizeof(repeats::Range);
  table.index_size = path_at + paths.size();
  uint64_t copy_end = table.index_size;
  std::string files;
  std::string listed;
  for (const auto& [path, ranges] : all) {
    const uint64_t first = listed.size() / sizeof(repeats::Range);
    files += bytes_of(repeats::File{path_at, first, first + ranges.size()});
    path_at += path.size() + 1;
    for (repeats::Range range : ranges) {
      range.copy_end = copy_end += range.left();
      listed += bytes_of(range);
    }
  }
  return std::string(bytes_of(table)) + files + listed + paths;
}

// The hooks can't read the job's file themselves, since closing it would drop the program's locks.
void copy_ranges(const std::string& path, const std::vector<repeats::Range>& ranges, int out) {
  constexpr uint64_t kPiece = 1 << 20;
  const Fd in = open_file(path, O_RDONLY).value();
  std::string piece;
  for (const repeats::Range& range : ranges) {
    for (uint64_t at = range.from; at < range.to; at += piece.size()) {
      piece.resize(std::min(kPiece, range.to - at));
      if (const int code = sys::read_at(in.get(), piece.data(), piece.size(), at))
        fail(with_os_error("can't read " + path, code));
      write_all(out, piece).value();
    }
  }
}

void write_table(const std::string& path, const RangesByPath& all, bool with_copy) {
  const std::string draft = path + ".new";
  const Fd out = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC).value();
  write_all(out.get(), encode_index(all)).value();
  if (with_copy) {
    for (const auto& [file, ranges] : all) copy_ranges(file, ranges, out.get());
  }
  if (fdatasync(out.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0)
    fail(os_error("can't write {}", path));
}

// Adds `added` to what a restart from `epoch` has to offer, and returns the sum.
RangesByPath remember(const std::string& folder, uint64_t epoch, const std::vector<OwnAppend>& added,
                      const MapPath& map_path) {
  const std::string path = fmt::format("{}/{}/{}", folder, epoch, repeats::kFileName);
  RangesByPath all = read_index(path, map_path);
  // How much others may have appended just before a write.
  constexpr uint64_t kReach = 1 << 20;
  for (const OwnAppend& own : added) {
    all[own.path].push_back(own.was_in_flight
                                ? repeats::Range{own.from, own.to + kReach, own.writer, own.to - own.from}
                                : repeats::Range{own.from, own.to, own.writer});
  }
  tidy(all);
  if (!all.empty()) write_table(path, all, false);
  return all;
}

}  // namespace

Status offer_repeats(const std::string& folder, uint64_t epoch, const std::vector<OwnAppend>& ranges,
                     const MapPath& map_path) {
  return attempt([&] {
    const std::vector<std::string> names = list_directory(folder).value();
    for (const std::string& name : names) {
      const uint64_t older = sys::to_number(name);
      if (name == std::to_string(older) && older < epoch) remember(folder, older, ranges, map_path);
    }
    const RangesByPath all = remember(folder, epoch, ranges, map_path);
    const std::string path = folder + "/" + repeats::kFileName;
    unlink(path.c_str());
    if (!all.empty()) write_table(path, all, true);
  });
}

}  // namespace hkc::history
