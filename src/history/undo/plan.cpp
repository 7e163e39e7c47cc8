#include "src/history/undo/plan.h"

#include <filesystem>

#include "src/sys/time.h"

namespace hkc::history {

Plan::Plan(Timeline timeline, uint64_t epoch, const Circumstances& circumstances)
    : timeline_(std::move(timeline)),
      verdict_(review(tree_, walk_back(timeline_.events(), epoch, tree_), circumstances)) {}

Inode* Plan::follow(const std::string& path) {
  Entry* entry = tree_.find(path);
  if (entry != nullptr && S_ISLNK(entry->inode->real.st_mode)) {
    std::error_code dangles;
    const std::string target = std::filesystem::canonical(entry->origin, dangles);
    if (!dangles) entry = tree_.find(target);
  }
  return entry == nullptr ? nullptr : entry->inode;
}

const Inode* Plan::find(const std::string& path) { return follow(path); }

void Plan::cut(const std::string& path, uint64_t size) {
  Inode& file = *follow(path);
  file.wanted.size = std::min(file.wanted.size, size);
  file.overlay.clip(size);
  std::erase_if(verdict_.shared, [&](const Shared& shared) { return shared.path == path; });
}

void Plan::rewrite(const std::string& path, const FileState& state, Overlay contents) {
  if (follow(path) == nullptr) tree_.attach(tree_.make(state), path);
  Inode& file = *follow(path);
  file.wanted.size = state.size;
  file.wanted.modified_ns = state.modified_ns;
  file.overlay = std::move(contents);
}

struct stat status_of(const Inode& inode) {
  struct stat status = inode.real;
  status.st_mode = inode.wanted.mode;
  status.st_size = static_cast<off_t>(inode.wanted.size);
  if (inode.sets_time || !inode.overlay.empty() || inode.wanted.size != inode.real_size())
    status.st_mtim = sys::to_timespec(inode.wanted.modified_ns);
  return status;
}

}  // namespace hkc::history
