#include "tools/hkc/images/grid_map.h"

#include "src/base/format.h"

namespace hkc::cli {
namespace {

constexpr uint64_t kColumns = 64;
constexpr uint64_t kRows = 32;
constexpr std::string_view kGlyphs = "#>.";  // By CtaRun::State.

}  // namespace

std::vector<std::string> draw_grid(const image::Launch& launch) {
  uint64_t total = 0;
  for (const image::CtaRun& run : launch.map) {
    if (__builtin_add_overflow(total, run.count, &total)) return {};
  }
  if (total == 0) return {};
  // A small grid of two or more dimensions keeps its shape.
  const uint64_t width = launch.grid[0];
  const bool shaped = width > 1 && width <= kColumns && total > width && total <= width * kRows;
  const uint64_t columns = shaped ? width : kColumns;
  const uint64_t per_cell = (total - 1) / (kColumns * kRows) + 1;

  std::string cells((total - 1) / per_cell + 1, '#');
  uint64_t first = 0;
  for (const image::CtaRun& run : launch.map) {
    if (run.count == 0) continue;
    // A mixed cell shows work in flight before all else, and counts as finished only if all of it is.
    for (uint64_t cell = first / per_cell; cell <= (first + run.count - 1) / per_cell; ++cell) {
      const char glyph = kGlyphs[static_cast<size_t>(run.state)];
      if (cells[cell] == '#' || glyph == '>') cells[cell] = glyph;
    }
    first += run.count;
  }

  std::vector<std::string> rows;
  for (uint64_t start = 0; start < cells.size(); start += columns)
    rows.push_back(cells.substr(start, columns));
  rows.emplace_back("# finished   > in flight   . unstarted");
  if (per_cell > 1) rows.back() += fmt::format("   ({} CTAs to a character)", per_cell);
  return rows;
}

}  // namespace hkc::cli
