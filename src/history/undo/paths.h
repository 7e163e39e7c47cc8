// Absolute paths as text, and the places of a history's parts.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace hkc::history {

inline std::string parent_of(std::string_view path) {
  return std::string(path.substr(0, std::max<size_t>(path.rfind('/'), 1)));
}

inline std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

inline std::string path_in(const std::string& folder, const std::string& name) {
  return folder == "/" ? folder + name : folder + "/" + name;
}

// Whether `path` is `folder`, or lies below it.
inline bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

inline std::string log_of(const std::string& history, uint64_t epoch) {
  return history + "/" + std::to_string(epoch) + "/log";
}

inline constexpr std::string_view kHistoryExtension = ".history";

inline std::string stem_of_history(const std::string& history) {
  return history.ends_with(kHistoryExtension) ? history.substr(0, history.size() - kHistoryExtension.size())
                                              : history;
}

// The folder beside a history that holds what its restarts have set aside.
inline std::string undone_folder(const std::string& history) { return stem_of_history(history) + ".undone"; }

// Whether `path` lies in `history`, or in what that has set aside.
inline bool belongs_to(std::string_view path, const std::string& history) {
  return !history.empty() && (is_within(path, history) || is_within(path, undone_folder(history)));
}

}  // namespace hkc::history
