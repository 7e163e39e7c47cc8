#include "src/checkpoint/bases.h"

#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <numeric>

#include "src/image/format.h"
#include "src/store/folders.h"
#include "src/store/names.h"

namespace hkc::checkpoint {
namespace {

constexpr size_t kLongestOwnChain = 32;

int64_t written_ns(const struct stat& file) {
  return file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
}

int64_t written_ns(const std::string& path) {
  struct stat file = {};
  return stat(path.c_str(), &file) == 0 ? written_ns(file) : 0;
}

// Retention knows no other names, and a user may move a renamed copy at any time.
std::optional<uint64_t> sequence_at(const store::Destination& destination, const std::string& path) {
  const std::optional<store::ImageName> name = store::ImageName::parse(store::name_of(path));
  std::error_code failed;
  if (!name || name->stem_and_rank() != destination.stem ||
      !std::filesystem::equivalent(store::folder_of(path), destination.folder, failed))
    return std::nullopt;
  return name->sequence;
}

// Deltas that no setting has counted out must not fill the disk, nor make a restart read much more.
bool chain_may_grow(const image::Reader& newest) {
  const std::vector<uint64_t> sizes = newest.base_sizes();
  const image::Totals& totals = newest.totals();
  return sizes.empty() ||
         (sizes.size() < kLongestOwnChain &&
          std::accumulate(sizes.begin(), sizes.end(), totals.stored) < 2 * (totals.raw - totals.zero));
}

// The flush of a newer image ends with the deletion of old ones, which knows nothing of a delta in the
// making.
bool outlasts_flushes(uint64_t base, uint64_t newest) {
  const Settings& now = settings();
  const bool is_alone = now.levels.partner == 0 && now.levels.parity == 0;
  return base == newest || (is_alone && !store::is_due(now.levels.shared, base, newest)) ||
         (now.max_bytes == 0 && (now.keep == 0 || newest - base < now.keep));
}

}  // namespace

void Bases::choose(Draft& draft) const {
  const Request& request = draft.request;
  const bool is_last_chance = request.urgent && settings().exit_image == ExitImage::delta;
  const bool wants_delta =
      request.urgent ? is_last_chance : request.prefers_delta || settings().incremental != 0;
  if (!wants_delta && settings().grace.count() == 0) return;
  const std::optional<image::Reader> base = open_newest(draft);
  draft.has_earlier_image = base.has_value();
  if (!base || !wants_delta) return;
  const size_t deltas = base->base_sizes().size();
  const bool is_last = base->path() == last_;
  // One more link is safe at an exit, since the next life looks at the whole chain again.
  const bool may_follow = (is_last && deltas < settings().incremental) ||
                          (is_last_chance && base->path() != origin_ && deltas < image::kMaxBases) ||
                          ((is_last_chance || request.prefers_delta) && chain_may_grow(*base));
  if (!may_follow) return;
  draft.manifest.base = {store::name_of(base->path()), base->id()};
  draft.base_chunks = base->chunk_hashes();
}

std::optional<image::Reader> Bases::open_newest(const Draft& draft) const {
  const bool is_there = sequence_at(draft.destination, last_).has_value();
  std::string path = is_there ? last_ : find_flushed(draft);
  if (path.empty()) path = origin_;
  const std::optional<uint64_t> sequence = sequence_at(draft.destination, path);
  if (!sequence || (!is_there && !last_.empty() && !outlasts_flushes(*sequence, last_sequence_)))
    return std::nullopt;
  // A restart would refuse a delta of another user's image.
  Result<image::Reader> base = image::Reader::open(path, {.any_owner = path != origin_});
  if (!base || base->manifest().run != draft.manifest.run || !is_untouched(*base)) return std::nullopt;
  return std::move(*base);
}

// Each file of a chain was finished before the delta that builds on it, and a flush copies them in that
// order.
bool Bases::is_untouched(const image::Reader& newest) const {
  int64_t latest = newest.path() == last_ ? last_written_ns_ : newest.path() == origin_ ? 0 : INT64_MAX;
  for (const int fd : newest.own_descriptors()) {
    struct stat file = {};
    if (fstat(fd, &file) != 0 || written_ns(file) > std::max(latest, verified_until_ns_)) return false;
    latest = written_ns(file);
  }
  return true;
}

// An exit goes straight to HKC_DIR, which has only some of the node's images.
std::string Bases::find_flushed(const Draft& draft) const {
  std::string newest;
  uint64_t least = first_sequence_;
  if (last_.empty() || !draft.request.exit) return newest;
  for (const std::string& name : store::names_in(draft.destination.folder)) {
    const std::string path = draft.destination.folder + "/" + name;
    const std::optional<uint64_t> sequence = sequence_at(draft.destination, path);
    if (!sequence || *sequence < least || *sequence > last_sequence_) continue;
    newest = path;
    least = *sequence;
  }
  return newest;
}

void Bases::written(const image::Written& image) {
  if (last_.empty()) first_sequence_ = image.sequence;
  last_sequence_ = image.sequence;
  last_ = image.path;
  last_written_ns_ = written_ns(last_);
}

// The file server's clock may be ahead of this one.
void Bases::restarted_from(const std::string& image) {
  *this = {};
  origin_ = image;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  verified_until_ns_ = std::max(now.count(), written_ns(image));
}

}  // namespace hkc::checkpoint
