#include "src/store/sets.h"

#include <algorithm>
#include <filesystem>
#include <map>

namespace hkc::store {
namespace {

bool is_named_for_its_set(const ListedImage& image, const std::optional<ImageName>& name) {
  return name && name->rank == image.manifest.rank && image.manifest.rank < image.manifest.ranks &&
         name->sequence == image.sequence;
}

}  // namespace

Checkpoint checkpoint_of(const image::Manifest& manifest, uint64_t sequence) {
  return {manifest.run, sequence, manifest.created_ns, manifest.ranks, manifest.job};
}

std::vector<uint32_t> ListedSet::missing() const {
  std::vector<uint32_t> ranks;
  auto image = images.begin();
  for (uint32_t rank = 0; is_set && rank < checkpoint.ranks; ++rank) {
    if (image != images.end() && !image->damage && image->manifest.rank == rank) {
      ++image;
    } else {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

image::Totals ListedSet::totals() const {
  image::Totals sum;
  for (const ListedImage& image : images) {
    sum = {sum.raw + image.totals.raw, sum.zero + image.totals.zero, sum.inherited + image.totals.inherited,
           sum.stored + image.totals.stored};
  }
  return sum;
}

Result<std::vector<ListedSet>> list_sets(const std::string& folder, const std::string& prefix) {
  Result<std::vector<ListedImage>> images = list_folder(folder, prefix);
  if (!images) return images.error();
  std::vector<ListedSet> sets;
  std::multimap<std::string, size_t> by_path;
  for (ListedImage& image : *images) {
    const size_t name_at = image.path.rfind('/') + 1;
    const std::optional<ImageName> name = ImageName::parse(image.path.substr(name_at));
    const std::string path = name ? image.path.substr(0, name_at) + name->pattern() : image.path;
    const Checkpoint checkpoint = checkpoint_of(image.manifest, image.sequence);
    const bool member = !image.damage && is_named_for_its_set(image, name);
    // Damaged images are listed last, so their sets are known by then.
    const auto [first, last] = by_path.equal_range(path);
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      return image.damage || (member && sets[entry.second].checkpoint == checkpoint);
    });
    const size_t place = found == last ? sets.size() : found->second;
    if (found == last) {
      sets.push_back({member ? path : image.path, checkpoint, {}, member});
      if (member) by_path.emplace(path, place);
    }
    sets[place].images.push_back(std::move(image));
  }
  for (ListedSet& set : sets) {
    std::ranges::sort(set.images, {}, [](const ListedImage& image) {
      return image.damage ? UINT32_MAX : image.manifest.rank;
    });
  }
  return sets;
}

Result<ListedSet> find_set(const std::string& target) {
  std::error_code ignored;
  if (std::filesystem::is_directory(target, ignored)) {
    const Result<std::vector<ListedSet>> sets = list_sets(target);
    if (!sets) return sets.error();
    for (const ListedSet& set : *sets) {
      // A rank's image under another name is no checkpoint.
      if (set.is_set ? set.missing().empty() : !set.images[0].damage && !set.checkpoint.is_set()) return set;
    }
    return error("{} holds no complete checkpoint", target);
  }
  const size_t name_at = target.rfind('/') + 1;
  const std::string pattern = checkpoint_name(target.substr(name_at));
  if (const size_t star = pattern.rfind("-r*-"); star != std::string::npos) {
    const Result<std::vector<ListedSet>> sets =
        list_sets(name_at == 0 ? "." : target.substr(0, name_at), pattern.substr(0, star));
    if (!sets) return sets.error();
    const auto is_named = [&](const ListedImage& image) {
      const std::string name = image.path.substr(image.path.rfind('/') + 1);
      return (target.ends_with(pattern) ? checkpoint_name(name) : name) == target.substr(name_at);
    };
    for (const ListedSet& set : *sets) {
      if (std::ranges::any_of(set.images, is_named)) return set;
    }
  }
  return ListedSet{.path = target, .images = {{target}}};
}

std::string describe_ranks(const std::vector<uint32_t>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
  }
  return text;
}

}  // namespace hkc::store
