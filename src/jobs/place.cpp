#include "src/jobs/place.h"

#include <algorithm>
#include <filesystem>

namespace hkc::jobs {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

Place this_place(const std::string& image_folder) {
  std::error_code ignored;
  return {fs::current_path(ignored), fs::weakly_canonical(fs::absolute(image_folder, ignored), ignored)};
}

std::string Move::apply(const std::string& path) const {
  return is_within(path, from) ? to + path.substr(from.size()) : path;
}

std::string Move::apply_in_word(std::string word) const {
  if (from.empty()) return word.starts_with('/') ? to + word : word;
  for (size_t at = 0; (at = word.find(from, at)) != std::string::npos; at += to.size())
    word.replace(at, from.size(), to);
  return word;
}

std::optional<Move> find_move(const Place& before, const std::string& image_folder) {
  fs::path from = before.image_folder;
  fs::path to = image_folder;
  if (before.start_folder.empty() || from == to) return std::nullopt;
  const auto go_up = [&] {
    const bool alike = from.filename() == to.filename() && from.parent_path().has_relative_path() &&
                       to.parent_path().has_relative_path();
    if (alike) from = from.parent_path(), to = to.parent_path();
    return alike;
  };
  while (!is_within(before.start_folder, from)) {
    if (!go_up()) return std::nullopt;
  }
  // A job may have been started in a subfolder of what has moved.
  std::error_code ignored;
  while (!fs::exists(from.parent_path(), ignored) && go_up()) {
  }
  const Move move{from, to};
  return fs::is_directory(move.apply(before.start_folder), ignored) ? std::optional(move) : std::nullopt;
}

std::optional<Move> find_move(const Place& before, const Place& now) {
  const std::optional<Move> move = find_move(before, now.image_folder);
  return move && move->apply(before.start_folder) == now.start_folder ? move : std::nullopt;
}

}  // namespace hkc::jobs
