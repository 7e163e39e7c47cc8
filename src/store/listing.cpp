#include "src/store/listing.h"

#include <algorithm>
#include <filesystem>

#include "src/base/directory.h"
#include "src/image/format.h"
#include "src/image/reader.h"

namespace hkc::store {
namespace {

// Within a run the sequence decides, since a restart may land on a machine whose clock is behind. So each
// image counts as no older than those before it in its run.
void sort_newest_first(std::vector<ListedImage>& images) {
  std::ranges::sort(images, {}, [](const ListedImage& image) {
    return std::tie(image.manifest.run, image.sequence, image.path);
  });
  std::vector<std::pair<uint64_t, size_t>> ages;
  for (size_t i = 0; i < images.size(); ++i) {
    const bool same_run = i > 0 && images[i - 1].manifest.run == images[i].manifest.run;
    ages.emplace_back(std::max(images[i].manifest.created_ns, same_run ? ages.back().first : 0), i);
  }
  std::ranges::sort(ages, std::greater{});
  std::vector<ListedImage> sorted;
  sorted.reserve(images.size());
  for (const auto& age : ages) sorted.push_back(std::move(images[age.second]));
  images = std::move(sorted);
}

}  // namespace

ListedImage list_image(const std::string& path) {
  const Result<image::Reader> reader = image::Reader::open(path, {.any_owner = true, .open_bases = false});
  if (reader) return {path, std::nullopt, reader->manifest(), reader->sequence(), reader->totals()};
  std::error_code failed;
  const uintmax_t size = std::filesystem::file_size(path, failed);
  return {.path = path, .damage = reader.error(), .totals = {.stored = failed ? 0 : size}};
}

Result<std::vector<ListedImage>> list_folder(const std::string& folder, const std::string& prefix) {
  const Result<std::vector<std::string>> names = list_directory(folder);
  if (!names) return names.error();
  std::vector<ListedImage> images;
  for (const std::string& name : *names) {
    if (name.starts_with(prefix) && name.ends_with(image::kExtension)) {
      images.push_back(list_image(std::filesystem::path(folder) / name));
    }
  }
  sort_newest_first(images);
  return images;
}

uint64_t last_of_run(const std::string& folder, const std::string& stem, const std::string& run) {
  const Result<std::vector<ListedImage>> images = list_folder(folder, stem + "-");
  if (!images) return 0;
  const auto newest =
      std::ranges::find_if(*images, [&](const ListedImage& each) { return each.manifest.run == run; });
  return newest == images->end() ? 0 : newest->sequence;
}

}  // namespace hkc::store
