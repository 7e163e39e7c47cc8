#include "src/history/undo/tree.h"

#include <fcntl.h>

#include "src/base/error.h"
#include "src/base/log.h"
#include "src/history/undo/paths.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

// Takes the first name off `path`. It is empty once there are no more.
std::string_view take_name(std::string_view& path) {
  path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(name.size());
  return name;
}

}  // namespace

FileState file_state(const struct stat& status) {
  return {status.st_mode, static_cast<uint64_t>(status.st_size), sys::to_nanoseconds(status.st_mtim),
          status.st_ino};
}

int64_t birth_of(const std::string& path) {
  struct statx status{};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) != 0) return 0;
  if ((status.stx_mask & STATX_BTIME) == 0) return 0;
  return status.stx_btime.tv_sec * sys::kSecond + status.stx_btime.tv_nsec;
}

void Inode::leave_as_it_is() {
  wanted = file_state(real);
  sets_time = false;
  overlay = {};
}

std::string Entry::path() const { return parent == nullptr ? "/" : path_in(parent->path(), name); }

bool Entry::is_reachable() const { return attached && (parent == nullptr || parent->is_reachable()); }

Tree::Tree() {
  Inode& root = inodes_.emplace_back(Inode{.source = "/"});
  stat("/", &root.real);
  root.leave_as_it_is();
  entries_.push_back({.inode = &root, .origin = "/"});
}

Entry* Tree::find(std::string_view path) {
  Entry* entry = &entries_.front();
  for (std::string_view name; entry != nullptr && !(name = take_name(path)).empty();)
    entry = child(*entry, name);
  return entry;
}

Entry* Tree::child(Entry& folder, std::string_view name) {
  if (const auto known = folder.children.find(name); known != folder.children.end()) return known->second;
  return folder.children.emplace(name, folder.origin.empty() ? nullptr : load(folder, name)).first->second;
}

Entry* Tree::load(Entry& folder, std::string_view name) {
  const std::string path = path_in(folder.origin, std::string(name));
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return nullptr;
    fail(os_error("can't look at {}", printable(path)));
  }
  Inode* unshared = nullptr;
  Inode*& inode = S_ISREG(status.st_mode) ? files_[{status.st_dev, status.st_ino}] : unshared;
  if (inode == nullptr) inode = &inodes_.emplace_back(Inode{path, status, file_state(status)});
  return &entries_.emplace_back(Entry{inode, path, &folder, &folder, std::string(name)});
}

Entry& Tree::make_link(Inode& inode) {
  return entries_.emplace_back(Entry{.inode = &inode, .attached = false});
}

Entry& Tree::make(const FileState& state) { return make_link(inodes_.emplace_back(Inode{.wanted = state})); }

Entry& Tree::make_missing(const FileState& state) {
  Entry& entry = make(state);
  entry.inode->missing = true;
  return entry;
}

void Tree::attach(Entry& entry, std::string_view path) {
  const std::string folder_path = parent_of(path);
  Entry* folder = find(folder_path);
  if (folder == nullptr) attach(*(folder = &make_missing({.mode = S_IFDIR | S_IRWXU})), folder_path);
  attach(entry, *folder, name_of(path));
}

void Tree::attach(Entry& entry, Entry& folder, const std::string& name) {
  folder.children[name] = &entry;
  entry.parent = &folder;
  entry.name = name;
  entry.attached = true;
}

void Tree::detach(Entry& entry) {
  if (entry.attached && entry.parent != nullptr) entry.parent->children[entry.name] = nullptr;
  entry.attached = false;
}

}  // namespace hkc::history
