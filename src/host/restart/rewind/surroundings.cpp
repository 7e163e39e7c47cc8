#include "src/host/restart/rewind/surroundings.h"

#include <algorithm>

#include "src/history/undo/paths.h"
#include "src/host/restart/carried.h"
#include "src/host/restart/named_files.h"
#include "src/host/restart/streams.h"
#include "src/host/stopped/descriptors/system.h"

namespace hkc::host::files {

Surroundings::Surroundings(const Restoring& restoring, const HistoryChoice& choice, Liveness run)
    : restoring_(restoring), choice_(choice), run_(run) {
  for (const File& file : restoring.image.records.files) {
    if (file.home != File::Home::named || file.closed) continue;
    const std::string path = restoring.path(file.path);
    if (file.stream) streams_[path] = &file;
    if (!file.stream && file.written) opened_by_name_.insert(path);
    if (!file.stream && file.hashed) verified_.insert(path);
  }
  for (const Carried& carried : restoring.image.records.carried) {
    if (carried.copied) carried_.insert(restoring.path(carried.path));
  }
}

std::optional<std::string> Surroundings::find_writer(const struct stat& file) const {
  // With no image, the caller is `hkc run`, whose account of the failure must stay.
  struct stat errors{};
  if (restoring_.options.image_path.empty() && given_to_restart(STDERR_FILENO, errors) &&
      same_inode(errors, file))
    return "hkc run";
  return restoring_.writers.find(file, silent_parent(file));
}

bool Surroundings::is_in_history(const std::string& path) const {
  return history::belongs_to(path, choice_.folder) || history::belongs_to(path, choice_.borrowed);
}

bool Surroundings::may_be_missing(const std::string& path) const {
  const std::string& temporary = restoring_.image.records.temporary_folder;
  return carried_.contains(path) ||
         (is_temporary(restoring_, temporary) && history::is_within(path, restoring_.path(temporary)));
}

bool Surroundings::is_mapped(const std::string& path) const {
  return std::ranges::any_of(restoring_.options.maps,
                             [&](const PathMap& map) { return history::is_within(path, map.to); });
}

bool Surroundings::may_be_a_copy(const std::string& path, int64_t last_write_ns) const {
  const std::string& source = choice_.borrowed.empty() ? choice_.folder : choice_.borrowed;
  return is_mapped(path) || history::birth_of(source) > last_write_ns;
}

Surroundings::Stream Surroundings::as_stream(const std::string& path, const history::Inode& file,
                                             bool is_marked) const {
  if (opened_by_name_.contains(path)) return Stream::no;
  const auto listed = streams_.find(path);
  const int fd = find_given_stream(file.real);
  if (fd < 0) return is_marked || listed != streams_.end() ? Stream::to_leave : Stream::no;
  // Without the run's lock, only this machine's processes can be known to be gone.
  const bool ended = run_ != Liveness::unknown || restoring_.image.records.boot_id == boot_id();
  if (!ended || !writes_at_end(fd)) return Stream::to_leave;
  // A requeue may have emptied it, and a job script may have filled it again.
  const bool is_the_same =
      listed == streams_.end() || starts_as_it_did(*listed->second, file.source, file.real);
  return is_the_same ? Stream::to_cut : Stream::to_leave;
}

}  // namespace hkc::host::files
