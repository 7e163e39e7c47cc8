// The hard links by which the history keeps deleted files. Their names start with the inode's number, so that
// any process of the job can find the one for a file that it still has open.
#pragma once

#include <sys/stat.h>

#include "src/history/format/layout.h"

namespace hkc::history {

sys::FixedText<48> new_kept_name(const struct stat& file);

struct KeptLinks {
  nlink_t count = 0;
  InnerPath latest;
};
KeptLinks find_kept_links(int folder, const struct stat& file);

// A kept link shows in the count of a file that has other names, and each stat() must learn that quickly. So
// it is marked by a symbolic link, links/INODE.K, with the lowest K that is missing or leads nowhere.
void mark_kept_link(int folder, const struct stat& file, const InnerPath& kept);
// `all` gets the file's present count of links if any is marked.
nlink_t count_marked_links(std::string_view folder, const struct stat& file, nlink_t* all = nullptr);

}  // namespace hkc::history
