#include "restore/image/checked_image.h"

#include <filesystem>

#include "restore/image/large_files.h"
#include "src/base/directory.h"
#include "src/base/settings/settings.h"
#include "src/host/process.h"
#include "src/host/records/cpu.h"
#include "src/host/records/files.h"

namespace hkc::restore {

CheckedImage::CheckedImage(image::Reader opened, host::files::RestoreOptions options)
    : reader(std::move(opened)),
      saved(SavedProcess::read(reader).value()),
      path(std::filesystem::absolute(reader.path())),
      maps(options.maps),
      file_records(reader.blob(host::kFilesSection).value()) {
  host::check_cpu(saved.record.cpu, host::this_cpu()).value();
  // First, since it has the better words for another driver.
  gpus = reserve_gpus(reader.manifest().device).value();
  check_large_files(saved, maps).value();
  options.image_path = path;
  files.emplace(host::files::Restorer::read(file_records, std::move(options)).value());
}

std::string CheckedImage::hand_over_values() const {
  Assignments entries = setting_variables();
  entries.push_back(fmt::format("{}={}", host::kImageKey, path));
  entries.push_back(fmt::format("{}={}", host::kPrefixKey, install_prefix()));
  entries.push_back(fmt::format("{}={}", host::kGpuMapKey, gpus.gpu_map));
  entries.push_back(fmt::format("{}={}", host::kStartFolderKey,
                                host::files::map_path(maps, reader.manifest().start_folder)));
  if (!maps.empty()) entries.push_back(fmt::format("{}=1", host::files::kPathsMappedKey));
  std::string values;
  for (const std::string& entry : entries) values += entry + '\0';
  return values;
}

}  // namespace hkc::restore
