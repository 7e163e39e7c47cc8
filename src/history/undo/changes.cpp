#include "src/history/undo/changes.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/history/undo/paths.h"

namespace hkc::history {
namespace {

bool stays_put(const Entry& entry) {
  return entry.parent == nullptr || (!entry.has_moved() && stays_put(*entry.parent));
}

Placement place(const Entry& entry, const std::string& borrowed) {
  const Entry* folder = entry.parent;
  while (!stays_put(*folder)) folder = folder->parent;
  const Inode& inode = *entry.inode;
  const std::string& source = entry.real_path();
  const bool is_copy = S_ISREG(inode.wanted.mode) && (!inode.is_real() || belongs_to(source, borrowed) ||
                                                      !share_a_mount(parent_of(source), folder->origin));
  return {&entry, entry.path(), folder->origin, is_copy};
}

std::optional<Edit> find_edit(const Entry& entry) {
  const Inode& file = *entry.inode;
  Edit edit{&entry};
  if (!file.overlay.empty()) {
    edit.differing = file.overlay.differences(open_file(edit.real_path(), O_RDONLY).value().get(),
                                              std::min(file.wanted.size, file.real_size()));
  }
  if (edit.differing.empty() && file.wanted.size == file.real_size()) return std::nullopt;
  return edit;
}

bool has_new_attributes(const Inode& inode) {
  const FileState real = file_state(inode.real);
  const bool restores_time = inode.sets_time || !inode.overlay.empty();
  return inode.wanted.mode != real.mode || (restores_time && inode.wanted.modified_ns != real.modified_ns);
}

void find_spare_links(Tree& tree, Changes& changes, const std::string& history, const std::string& borrowed) {
  const std::set<const Entry*> leaving(changes.leaving.begin(), changes.leaving.end());
  std::map<const Inode*, const Entry*> holders;
  for (const Entry& entry : tree.entries()) {
    if (entry.inode->real.st_nlink > 1 && !entry.origin.empty() && !leaving.contains(&entry) &&
        entry.is_reachable() && !belongs_to(entry.path(), history) && !belongs_to(entry.origin, borrowed))
      holders.emplace(entry.inode, &entry);
  }
  std::erase_if(changes.leaving, [&](const Entry* entry) {
    const auto [holder, is_first] = holders.emplace(entry->inode, entry);
    if (!is_first) changes.spare_links.emplace_back(entry, holder->second);
    return !is_first;
  });
}

}  // namespace

bool share_a_mount(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  if (stat(first.c_str(), &a) != 0 || stat(second.c_str(), &b) != 0 || a.st_dev != b.st_dev) return false;
  // Two mounts may show one device. The kernel compares the mounts before it turns down these names.
  return std::rename((first + "/.").c_str(), (second + "/.").c_str()) != 0 && errno != EXDEV;
}

Changes compare(Tree& tree, const std::string& history, const std::string& borrowed) {
  Changes changes;
  std::set<const Inode*> seen;
  for (const Entry& entry : tree.entries()) {
    const auto leave = [&] {
      if (!entry.origin.empty() && !belongs_to(entry.origin, history) && !belongs_to(entry.origin, borrowed))
        changes.leaving.push_back(&entry);
    };
    if (entry.doomed) leave();
    if (!entry.is_reachable()) continue;
    const Inode& inode = *entry.inode;
    if (!borrowed.empty() && belongs_to(entry.path(), borrowed)) {
      if (entry.has_moved()) leave();
      continue;
    }
    if (entry.has_moved() && changes.arriving.emplace_back(place(entry, borrowed)).is_copy) {
      leave();
      continue;
    }
    if (!seen.insert(&inode).second) continue;
    if (std::optional<Edit> edit = S_ISREG(inode.real.st_mode) ? find_edit(entry) : std::nullopt) {
      changes.edits.push_back(std::move(*edit));
      if (inode.wanted.mode == inode.real.st_mode) continue;
    }
    if (has_new_attributes(inode)) changes.with_new_attributes.push_back(&entry);
  }
  find_spare_links(tree, changes, history, borrowed);
  std::ranges::sort(changes.arriving, {}, &Placement::path);
  return changes;
}

std::vector<ListedChange> list_changes(const Changes& changes) {
  std::vector<ListedChange> list;
  const auto add = [&](const std::string& path, std::string_view verb, const std::string& rest = "") {
    list.push_back({path, fmt::format("{} {}{}", verb, printable(path), rest)});
  };
  for (const Entry* entry : changes.leaving) add(entry->origin, "set aside");
  for (const auto& [entry, twin] : changes.spare_links) add(entry->origin, "remove the hard link");
  for (const Placement& placement : changes.arriving) {
    const std::string& origin = placement.entry->origin;
    add(placement.path, "put back", origin.empty() ? "" : " from " + printable(origin));
  }
  for (const Edit& edit : changes.edits) {
    if (edit.only_cuts()) {
      add(edit.entry->path(), "cut", fmt::format(" back to {} bytes", edit.file().wanted.size));
    } else {
      add(edit.entry->path(), "restore the contents of");
    }
  }
  for (const Entry* entry : changes.with_new_attributes) {
    if (entry->inode->is_real()) add(entry->path(), "restore the mode and time of");
  }
  return list;
}

}  // namespace hkc::history
