// What the kernel says about the app's descriptors.
#pragma once

#include <sys/stat.h>

#include <span>
#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc::host::files {

// One open file description.
struct Probe {
  int fd = -1;           // The lowest of `fds`.
  std::vector<int> fds;  // All that share it.
  int flags = 0;
  struct stat status{};
  std::string link;                // As /proc names it: a path, "pipe:[7]", "anon_inode:[eventfd]".
  std::string alias;               // What messages call it, if it is a copy of another process's.
  int directory = -1;              // That process's working directory.
  bool has_other_holders = false;  // Among the job's processes.

  // As in "descriptor 5".
  std::string name() const;
  // The text of its fdinfo file.
  std::string info() const;
  // Whether the app has deleted it. The file history may still have a link to it.
  bool is_deleted() const;
};

// Whether the text of an fdinfo file is gVisor's, which shows nothing but the flags.
bool is_terse(std::string_view info);

// Each of the app's descriptors, in order, as if it shared nothing.
Result<std::vector<Probe>> probe_descriptors(std::span<const int> skip);
// Its two steps.
Result<std::vector<int>> apps_descriptors(std::span<const int> skip);
Result<std::vector<Probe>> probe_each(std::span<const int> fds);

// These two need the app's threads stopped.
std::vector<Probe> merge_duplicates(std::vector<Probe> probes);
bool share_description(int a, int b);
// How they tell where kcmp is missing or forbidden, as in Docker. Of descriptors with the same file and
// flags, those that share a description get the same label.
bool share_status_flags(int a, int b);
std::vector<size_t> labels_by_flags(std::span<const Probe* const> alike);

}  // namespace hkc::host::files
