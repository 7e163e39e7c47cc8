// hkc list: the checkpoints of a folder, newest first.
#include <algorithm>
#include <set>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/jobs/launch/voting/verdicts.h"
#include "src/store/folders.h"
#include "src/store/levels/collective.h"
#include "src/store/notes.h"
#include "src/store/sets.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"

namespace hkc::cli {
namespace {

void print_row(std::string_view date, std::string_view run, std::string_view kind, std::string_view size,
               std::string_view image) {
  print("{:<19}  {:<8}  {:<7}  {:>10}  {}", date, run, kind, size, image);
}

struct ListRow {
  store::Checkpoint checkpoint;
  std::string kind;
  std::string size;
  std::string image;
};

ListRow row_for(const store::ListedSet& set, bool on_node) {
  const std::string size = format_bytes(set.totals().stored);
  if (set.images[0].damage) return {{}, "damaged", size, set.images[0].damage->what};
  const bool is_delta =
      std::ranges::any_of(set.images, [](const auto& each) { return each.manifest.base.has_value(); });
  ListRow row{set.checkpoint, is_delta ? "delta" : "full", size, set.path};
  if (!set.is_set) return row;
  const std::vector<uint32_t> missing = set.missing();
  const uint32_t ranks = set.checkpoint.ranks;
  if (missing.empty()) {
    row.image += fmt::format(" ({} rank{})", ranks, ranks == 1 ? "" : "s");
  } else if (on_node) {
    row.image += fmt::format(" ({} of {} ranks on this node)", ranks - missing.size(), ranks);
  } else {
    row.kind = "partial";
    row.image += fmt::format(" (lacks {} of {})", store::describe_ranks(missing), ranks);
  }
  return row;
}

// Keeps the order of the rows that are there, and damaged files last.
void insert_by_age(std::vector<ListRow>& rows, const ListRow& row) {
  const store::Checkpoint& mine = row.checkpoint;
  const auto is_older = [&](const ListRow& other) {
    return other.checkpoint.run == mine.run ? other.checkpoint.sequence < mine.sequence
                                            : other.checkpoint.created_ns < mine.created_ns;
  };
  rows.insert(std::ranges::find_if(rows, is_older), row);
}

std::vector<ListRow> all_rows(const std::string& folder, const Settings& settings) {
  std::vector<ListRow> rows;
  const bool is_a_nodes = store::home_folder(folder + "/.") != folder;
  for (const store::ListedSet& set : store::list_sets(folder).value())
    rows.push_back(row_for(set, is_a_nodes));
  const auto folders = store::Folders::find(folder, settings.local_dir, store::node_name(settings));
  if (folders.has_local()) {
    for (const store::ListedSet& set : store::list_sets(folders.local).value())
      insert_by_age(rows, row_for(set, true));
  }
  for (const store::Note& note : store::read_notes(folder, store::names_in(folder))) {
    if (note.nodes.empty() || std::ranges::count(rows, note.checkpoint, &ListRow::checkpoint) > 0) continue;
    const std::set<std::string> nodes(note.nodes.begin(), note.nodes.end());
    insert_by_age(rows, {note.checkpoint, "remote", "-",
                         fmt::format("{} (written on {})", note.name,
                                     store::list_some({nodes.begin(), nodes.end()}, ", "))});
  }
  return rows;
}

int list(const Arguments& arguments) {
  const Settings settings = load_settings(setting_variables()).value();
  const std::string folder = arguments.has("DIR") ? arguments["DIR"] : settings.dir;
  const std::vector<ListRow> rows = all_rows(folder, settings);
  if (rows.empty()) {
    log_info("there are no images in {}", folder);
    return 0;
  }
  // Only a folder that has had votes gets their column.
  const auto verdicts = jobs::read_verdicts(folder);
  const auto with_vote = [&](std::string_view vote, const std::string& image) {
    return verdicts.empty() ? image : fmt::format("{:<9}  {}", vote, image);
  };
  print_row("TAKEN", "RUN", "KIND", "SIZE", with_vote("VOTE", "IMAGE"));
  for (const ListRow& row : rows) {
    const bool known = row.kind != "damaged";
    const auto verdict = verdicts.find({row.checkpoint.run, row.checkpoint.sequence});
    print_row(known ? describe_date(row.checkpoint.created_ns) : "-",
              known ? row.checkpoint.run.substr(0, 8) : "-", row.kind, row.size,
              with_vote(verdict != verdicts.end() ? name_of(verdict->second) : "-", row.image));
  }
  return 0;
}

}  // namespace

Command list_command() {
  return {"list",
          "List the checkpoints of a folder and of this node's storage, newest first",
          {{"DIR", "", "The folder; by default HKC_DIR"}},
          list};
}

}  // namespace hkc::cli
