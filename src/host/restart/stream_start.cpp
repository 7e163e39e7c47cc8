#include "src/host/restart/stream_start.h"

#include <unistd.h>

#include <algorithm>

#include "src/base/log.h"
#include "src/host/restart/unlinked_files.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {
namespace {

// More than a job script and hkc print before the program starts.
constexpr uint64_t kLongestPreamble = 64 << 10;

bool has_only_lines_of_hkc(std::string_view text) {
  return std::ranges::all_of(split(text, "\n"),
                             [](std::string_view line) { return line.starts_with("hkc: "); });
}

bool has_last_line_of(std::string_view printed, std::string_view held) {
  printed = printed.substr(0, printed.find_last_not_of('\n') + 1);
  const std::string_view line = printed.substr(printed.rfind('\n') + 1);
  return fmt::format("\n{}", held).find(fmt::format("\n{}", line)) != std::string::npos;
}

// What the file lacks of `printed`. It may begin with what a job script has printed both times.
std::string_view missing_part(std::string_view printed, std::string_view held) {
  size_t common = std::ranges::mismatch(printed, held).in1 - printed.begin();
  if (common == printed.size() || common == held.size()) return printed.substr(common);
  common = printed.substr(0, common).rfind('\n') + 1;
  printed.remove_prefix(common);
  held.remove_prefix(common);
  // A file that has neither shrunk nor lost the last line was changed in some other way than by being
  // emptied.
  const bool has_lost_text = held.size() < printed.size() || !has_last_line_of(printed, held);
  const bool was_emptied = (has_lost_text && held.size() <= kLongestPreamble) || has_only_lines_of_hkc(held);
  const bool is_refilled = held.find(fmt::format("\n{}", printed)) != std::string_view::npos;
  return was_emptied && !is_refilled ? printed : "";
}

void refill(const Carried& stream, int fd, uint64_t size, const Restoring& restoring) {
  const std::string path = restoring.path(stream.path);
  if (!stream.copied && size < stream.size) {
    return log_warning(
        "{} has been emptied, and the {} bytes that the program had printed did not fit in the image; use >> "
        "in place of >, or raise HKC_CARRY_LIMIT",
        printable(path), stream.size);
  }
  if (!stream.copied || size > stream.size + kLongestPreamble) return;
  const Result<std::string> held = read_file(path);
  if (!held) return;
  const std::string printed = contents_of(stream, restoring.image);
  const std::string_view missing = missing_part(printed, *held);
  if (missing.empty()) return;
  must(lseek(fd, 0, SEEK_END), "seek in " + printable(path));
  if (const Status written = write_all(fd, missing); !written)
    fail(written.error().within("can't put back the start of " + printable(path)));
}

}  // namespace

void refill_streams(const Restoring& restoring) {
  for (const Carried& carried : restoring.image.records.carried) {
    if (carried.role != Carried::Role::stream) continue;
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      struct stat status{};
      if (!given_to_restart(fd, status) || !names_inode(restoring.path(carried.path), status)) continue;
      refill(carried, fd, status.st_size, restoring);
      break;
    }
  }
}

}  // namespace hkc::host::files
