// The files in which git keeps what is checked out, and where its branches and tags point.
#pragma once

#include <string_view>

namespace hkc::history {

inline constexpr std::string_view kGitFolder = "/.git/";

// Those of linked work trees and submodules count too. The index, locks, logs and what a fetch writes do not.
inline bool is_git_ref(std::string_view path) {
  const size_t start = path.rfind(kGitFolder);
  if (start == std::string_view::npos || path.ends_with(".lock")) return false;
  const std::string_view inner = path.substr(start + kGitFolder.size() - 1);
  const auto holds = [&](std::string_view part) { return inner.find(part) != std::string_view::npos; };
  if (holds("/logs/HEAD") || holds("/logs/refs/") || holds("/refs/remotes/") || holds("/refs/prefetch/"))
    return false;
  return inner.ends_with("/HEAD") || inner.ends_with("/packed-refs") || inner.ends_with("/tables.list") ||
         holds("/refs/");
}

}  // namespace hkc::history
