#include "src/store/retention.h"

#include <map>
#include <set>

namespace hkc::store {

Verdict apply_retention(const std::vector<Held>& images, const Retention& limits) {
  std::map<std::string, const Held*> by_name;
  for (const Held& image : images) by_name[image.name] = &image;
  std::set<const Held*> kept;
  Verdict verdict;

  // Keeps an image with its bases, if they fit.
  const auto keep = [&](const std::string& name, uint64_t max_bytes) {
    std::set<const Held*> chain;
    uint64_t bytes = verdict.kept_bytes;
    for (auto link = by_name.find(name);
         link != by_name.end() && !kept.contains(link->second) && chain.insert(link->second).second;
         link = by_name.find(link->second->base)) {
      bytes += link->second->bytes;
    }
    if (max_bytes != 0 && bytes > max_bytes) return false;
    kept.merge(chain);
    verdict.kept_bytes = bytes;
    return true;
  };

  keep(limits.pinned, 0);
  for (size_t i = 0; i < images.size() && (limits.keep == 0 || i < limits.keep); ++i) {
    if (!keep(images[i].name, i == 0 ? 0 : limits.max_bytes)) break;
  }
  for (const Held& image : images) {
    if (!kept.contains(&image)) verdict.expired.push_back(image.name);
  }
  return verdict;
}

}  // namespace hkc::store
