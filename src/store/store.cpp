#include "src/store/store.h"

#include <unistd.h>

#include <algorithm>

#include "src/base/directory.h"
#include "src/base/log.h"
#include "src/store/expiry.h"
#include "src/store/histories.h"
#include "src/store/levels/collective.h"
#include "src/store/levels/flush_process.h"
#include "src/store/locks.h"

namespace hkc::store {
namespace {

bool is_flush_due(const Levels& levels, const std::string& shared, const RunId& run, uint64_t sequence) {
  return levels.shared != 0 && is_due(levels.shared, last_of_run(shared, run.stem, run.uuid), sequence);
}

// An image goes straight to HKC_DIR if it is due there and nothing would flush it.
bool skips_the_node(const Settings& settings, const RunId& run, uint64_t sequence, bool exiting) {
  if (settings.levels.local == 0) return true;
  if (exiting) return settings.levels.shared != 0;
  return !run.rank && !can_start_flush_process() &&
         is_flush_due(settings.levels, settings.dir, run, sequence);
}

// A running step may keep more checkpoints than its script, since each level has its own. None is of any use
// without the script's image.
std::set<Checkpoint> needed_by_steps(const Publication& publication, const Folders& folders,
                                     const Survey& survey) {
  const std::vector<std::string> runs = list_image(publication.image).manifest.step_runs;
  const auto is_running = [&](const Checkpoint& each) { return std::ranges::count(runs, each.run) != 0; };
  std::set<uint64_t> times;
  uint64_t noted_ns = UINT64_MAX;
  for (const Note& note :
       runs.empty() ? std::vector<Note>() : read_notes(folders.shared, names_in(folders.shared))) {
    if (!is_running(note.checkpoint) || (note.nodes.empty() && note.held.empty())) continue;
    times.insert(note.held.begin(), note.held.end());
    noted_ns = std::min(noted_ns, note.checkpoint.created_ns);
  }
  std::set<Checkpoint> needed;
  if (noted_ns == UINT64_MAX) return needed;
  for (const Checkpoint& each : known_checkpoints(folders)) {
    if (is_running(each)) times.insert(each.created_ns);
  }
  for (const auto& [each, images] : survey.checkpoints()) {
    if (each.created_ns >= noted_ns || times.contains(each.created_ns)) needed.insert(each);
  }
  return needed;
}

void delete_expired_alone(const Publication& publication, const Checkpoint& current) {
  static RoomWarning room;
  const unsigned keep = publication.is_on_node() ? publication.local_keep : publication.keep;
  // A survey opens every image of the run, and with no limits there may be thousands.
  if (keep == 0 && publication.max_bytes == 0) return;
  SingleProcess alone;
  const Folders folders = Folders::find(publication.dir, publication.local_dir, publication.node);
  const Survey survey(alone, folders, publication.stem() + "-");
  if (survey.unlisted()) fail(*survey.unlisted());
  const Expiry expiry(alone, folders, survey, publication, current);
  room.check(publication.is_on_node()
                 ? expiry.delete_on_nodes()
                 : expiry.delete_in_shared({}, needed_by_steps(publication, folders, survey)),
             publication);
}

void flush_if_due(const Publication& publication, const Checkpoint& current) {
  const RunId run{current.run, publication.stem()};
  if (!publication.exiting && is_flush_due(publication.levels, publication.dir, run, current.sequence) &&
      can_start_flush_process())
    start_flush_process(publication, current.run).value();
}

}  // namespace

Result<Destination> next_destination(const Settings& settings, const RunId& run, uint64_t last,
                                     bool exiting) {
  return attempt([&] {
    Folders{settings.dir}.make(Level::shared);
    if (!run.rank) check_levels_alone(settings).value();
    // The images of an earlier life count too, which this process has never heard of.
    const uint64_t sequence = std::max(last, last_sequence(settings, run.stem).value()) + 1;
    return Destination{.folder = skips_the_node(settings, run, sequence, exiting)
                                     ? settings.dir
                                     : make_node_folder(settings),
                       .stem = ImageName{run.stem, run.rank}.stem_and_rank(),
                       .sequence = sequence,
                       .run_lock = run_lock_path(settings.dir, run.uuid, run.rank)};
  });
}

Result<uint64_t> last_sequence(const Settings& settings, const std::string& stem) {
  Result<std::vector<std::string>> names = list_directory(settings.dir);
  if (!names) return names.error().os_error == ENOENT ? Result<uint64_t>(0) : names.error();
  std::erase_if(*names, [&](const std::string& name) { return !name.starts_with(stem + "-"); });
  uint64_t last = 0;
  for (const Note& note : read_notes(settings.dir, *names)) last = std::max(last, note.checkpoint.sequence);
  const auto count = [&](const std::vector<std::string>& found) {
    for (const std::string& each : found) {
      const std::optional<ImageName> name = ImageName::parse(each);
      if (name && name->stem == stem && name->sequence <= UINT32_MAX) last = std::max(last, name->sequence);
    }
  };
  count(*names);
  if (const Folders folders = Folders::find(settings.dir, settings.local_dir, node_name(settings));
      folders.has_local()) {
    count(names_in(folders.of(Level::local)));
    count(names_in(folders.of(Level::partner)));
  }
  return last;
}

std::optional<ListedImage> newest_image_of(const Settings& settings, const std::string& run, int pid) {
  const Folders folders = Folders::find(settings.dir, settings.local_dir, node_name(settings));
  std::optional<ListedImage> newest;
  for (const std::string& folder : {folders.shared, folders.has_local() ? folders.local : ""}) {
    for (const std::string& name : names_in(folder)) {
      const std::optional<ImageName> parsed = ImageName::parse(name);
      if (!parsed || parsed->rank || !parsed->stem.ends_with(fmt::format("-{}", pid))) continue;
      const ListedImage image = list_image(folder + "/" + name);
      if (image.manifest.run == run && (!newest || image.sequence > newest->sequence)) newest = image;
    }
  }
  return newest;
}

Status check_levels_alone(const Settings& settings) {
  if (settings.levels.partner == 0 && settings.levels.parity == 0) return {};
  return error("the levels partner and parity need the other ranks of an MPI job, and this program has none")
      .advise("start it with only local and shared in HKC_LEVELS");
}

void discard(const std::string& image) noexcept { unlink(image.c_str()); }

void publish(const Publication& publication) {
  const std::string name = name_of(publication.image);
  const auto warn_unless = [&](const Status& done, std::string_view consequence) {
    if (!done) log_warning("{} {}: {}", printable(name), consequence, printable(done.error().message()));
  };
  const Result<ImageInfo> image = describe_image(publication.image);
  if (!image) return warn_unless(image.error(), "replaces no older image");
  const Checkpoint& current = image->checkpoint;
  if (publication.first) remove_stale_runs(publication);
  warn_unless(attempt([&] { delete_expired_alone(publication, current); }), "replaces no older image");
  if (publication.is_on_node())
    warn_unless(write_note(publication, {current, name, {publication.node}}), "is not noted in HKC_DIR");
  warn_unless(attempt([&] { expire_histories(publication, current, {}); }), "replaces no file history");
  if (publication.is_on_node())
    warn_unless(attempt([&] { flush_if_due(publication, current); }), "is not flushed");
}

}  // namespace hkc::store
