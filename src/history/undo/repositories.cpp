// Git repositories that were there before the job. They are left alone, and their work trees are not. If the
// job has checked something out or committed since the checkpoint, an undo would leave the two at odds: the
// rerun's `git checkout` would then do nothing, and the job would go on with the wrong files.
#include <algorithm>
#include <filesystem>
#include <map>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/history/recorder/lookup/git_refs.h"
#include "src/history/undo/paths.h"
#include "src/history/undo/review.h"

namespace hkc::history {
namespace {

// `top`, and those that `git worktree add` has made.
std::vector<std::string> work_trees_of(const std::string& top) {
  std::vector<std::string> trees{top};
  const std::string folder = top + "/.git/worktrees";
  const Result<std::vector<std::string>> names = list_directory(folder);
  if (!names) return trees;
  for (const std::string& name : *names) {
    const std::filesystem::path entry = path_in(folder, name);
    const Result<std::string> link = read_file(entry / "gitdir");
    if (link) trees.push_back(parent_of((entry / *link).lexically_normal().native()));
  }
  return trees;
}

bool goes_back(const Entry& entry) {
  const Inode& inode = *entry.inode;
  if (entry.doomed) return !entry.origin.empty();
  if (!entry.is_reachable() || inode.missing) return false;
  return entry.has_moved() ||
         (S_ISREG(inode.real.st_mode) && (inode.wanted.size != inode.real_size() || !inode.overlay.empty()));
}

}  // namespace

void review_repositories(Tree& tree, const Walked& walked, const Places& places,
                         const Circumstances& circumstances, Verdict& verdict) {
  std::map<std::string, std::string> refs_by_top;
  for (const std::string& ref : walked.changed_refs)
    refs_by_top.emplace(ref.substr(0, ref.rfind(kGitFolder)), ref);
  for (const auto& [top, ref] : refs_by_top) {
    // It lies in a cache, or is set aside with a folder that the job made.
    if (places.leave_alone(top) || tree.find(top) == nullptr) continue;
    const std::vector<std::string> work_trees = work_trees_of(top);
    const bool is_at_odds = std::ranges::any_of(tree.entries(), [&](const Entry& entry) {
      if (!goes_back(entry)) return false;
      const std::string path = entry.doomed ? entry.origin : entry.path();
      return !circumstances.is_in_history(path) &&
             std::ranges::any_of(work_trees, [&](const std::string& each) { return is_within(path, each); });
    });
    const std::string what =
        fmt::format("the program has changed {} since the checkpoint, and hkc leaves that repository alone",
                    printable(ref));
    if (is_at_odds) {
      verdict.obstacles.push_back(
          {ref,
           error("{}, so it would not match its work tree", what)
               .advise("restart from a later checkpoint, or run the job afresh with HKC_LEAVE_ALONE=-.git")});
    } else {
      verdict.warnings.push_back(what);
    }
  }
}

}  // namespace hkc::history
