#include "src/history/moves/moves.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "src/sys/syscall.h"

namespace hkc::history {
namespace {

constexpr std::string_view kMovesName = "_HKC_MOVES=";
constexpr char kEndOfMove = '\x1e';
constexpr char kEndOfStage = '\x1d';

// The name, and then the stages. It only grows, so a thread may be stopped while it reads.
constinit std::array<char, 64 << 10> moves_text{};
constinit size_t stages_size = 0;
constinit size_t open_stage_size = 0;

char* stages_start() { return moves_text.data() + kMovesName.size(); }

std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

// What follows `folder` in `path`, if it lies there. `path` may have doubled slashes and dots.
std::optional<std::string_view> below(std::string_view folder, std::string_view path) {
  for (take_until(folder, '/'); !folder.empty();) {
    while (path.starts_with("//") || path.starts_with("/./")) path.remove_prefix(path[1] == '/' ? 1 : 2);
    const std::string_view name = take_until(folder, '/');
    if (!path.starts_with('/') || !path.substr(1).starts_with(name)) return std::nullopt;
    path.remove_prefix(name.size() + 1);
  }
  if (!path.empty() && path[0] != '/') return std::nullopt;
  return path;
}

// The longest OLD that matches counts, unless a longer NEW does: /a/b/x stays if /a has moved to /a/b.
bool apply_stage(std::string_view stage, PathBuffer& path) {
  std::optional<std::string_view> rest;
  std::string_view target;
  size_t longest_old = 0;
  size_t longest_new = 0;
  while (!stage.empty()) {
    std::string_view to = take_until(stage, kEndOfMove);
    const std::string_view from = take_until(to, kMoveSeparator);
    if (below(to, path.data())) longest_new = std::max(longest_new, to.size());
    if (const auto found = below(from, path.data()); found && from.size() >= longest_old) {
      rest = found;
      target = to;
      longest_old = from.size();
    }
  }
  if (!rest || longest_new > longest_old || target.size() + rest->size() >= path.size()) return false;
  std::memmove(path.data() + target.size(), rest->data(), rest->size() + 1);
  std::ranges::copy(target, path.data());
  if (path[0] == '\0') std::memcpy(path.data(), "/", 2);
  return true;
}

bool make_absolute(std::string_view path, PathBuffer& buffer) {
  long start = 0;
  if (!path.starts_with('/')) {
    start = sys::call(SYS_getcwd, buffer.data(), buffer.size());
    if (start <= 0 || buffer[0] != '/') return false;
    buffer[start - 1] = '/';
    // The working directory's name has no symbolic links, so its parents can be read off it.
    while (path.starts_with("../") || path.starts_with("./") || path.starts_with('/')) {
      if (take_until(path, '/') == ".." && start > 1)
        start = std::string_view(buffer.data(), start - 1).rfind('/') + 1;
    }
  }
  if (start + path.size() >= buffer.size()) return false;
  *std::ranges::copy(path, buffer.data() + start).out = '\0';
  return true;
}

}  // namespace

bool has_moves() { return stages_size != 0; }

const char* follow_moves(const char* path, PathBuffer& buffer) {
  if (!has_moves() || path == nullptr || path[0] == '\0' || !make_absolute(path, buffer)) return path;
  bool moved = false;
  for (std::string_view stages(stages_start(), stages_size); !stages.empty();)
    moved |= apply_stage(take_until(stages, kEndOfStage), buffer);
  return moved ? buffer.data() : path;
}

bool add_move(std::string_view move) {
  constexpr size_t kEndings = 3;
  char* end = stages_start() + stages_size + open_stage_size;
  if (move.size() + kEndings > static_cast<size_t>(moves_text.end() - end)) return false;
  *std::ranges::copy(move, end).out = kEndOfMove;
  open_stage_size += move.size() + 1;
  return true;
}

void end_stage() {
  if (open_stage_size == 0) return;
  char* start = stages_start() + stages_size;
  start[open_stage_size] = kEndOfStage;
  const std::string_view stage(start, open_stage_size + 1);
  // A supervisor gives the same maps at each restart.
  std::string_view last;
  for (std::string_view stages(stages_start(), stages_size); !stages.empty();)
    last = take_until(stages, kEndOfStage);
  if (last != stage.substr(0, open_stage_size)) stages_size += stage.size();
  stages_start()[stages_size] = '\0';
  open_stage_size = 0;
}

const char* moves_entry() {
  if (moves_text[0] == '\0') std::ranges::copy(kMovesName, moves_text.data());
  return moves_text.data();
}

void inherit_moves(std::string_view value) {
  if (kMovesName.size() + value.size() >= moves_text.size()) return;
  std::ranges::copy(value, stages_start());
  stages_size = value.size();
}

}  // namespace hkc::history
