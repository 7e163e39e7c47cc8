#include "restore/image/checked_image.h"

#include <filesystem>
#include <set>

#include "restore/image/large_files.h"
#include "src/base/directory.h"
#include "src/base/process/memory.h"
#include "src/base/settings/settings.h"
#include "src/history/moves/moves.h"
#include "src/host/cpu.h"
#include "src/host/process.h"
#include "src/host/records/files.h"
#include "src/host/stopped/common/new_environment.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/voting/other_gpu.h"
#include "src/voting/protocol.h"

namespace hkc::restore {
namespace {

// They hold the contents of files, so unlike other records they are bounded only by memory.
std::string read_file_records(const image::Reader& reader) {
  const image::Section* section = reader.find(host::kFilesSection);
  if (section == nullptr || section->extents.size() != 1 || section->extents[0].address != 0)
    return reader.blob(host::kFilesSection).value();
  const uint64_t size = section->extents[0].size;
  if (size > available_memory())
    fail(error("the image holds {} MiB of files, and there is less memory free", size >> 20));
  std::string bytes(size, '\0');
  const image::Target target{0, size, bytes.data(), true};
  reader.read(host::kFilesSection, {&target, 1}).value();
  return bytes;
}

}  // namespace

CheckedImage::CheckedImage(image::Reader opened, host::files::RestoreOptions options)
    : reader(std::move(opened)),
      saved(SavedProcess::read(reader).value()),
      tree(SavedTree::read(reader)),
      path(std::filesystem::absolute(reader.path())),
      file_records(read_file_records(reader)) {
  const host::CpuRecord cpu = host::this_cpu();
  for (const SavedProcess& process : processes()) host::check_cpu(process.record.cpu, cpu).value();
  // The ranks of a set choose at the same time, and would all take the first idle GPU.
  const auto moving = reader.manifest().in_set() ? placement::Moving::if_missing : placement::Moving::to_idle;
  // First, since it has the better words for another driver.
  gpus = voting::reserve_wanted_gpu(reader.manifest().device, [&](const image::DeviceSummary& saved) {
           return placement::reserve_gpus(saved, placement::Among::visible, {moving});
         }).value();
  options.image_path = path;
  files.emplace(host::files::Restorer::read(file_records, std::move(options)).value());
  maps = files->maps();
}

// The library in the image does the work. The release that can't is the one that noted no start folder.
void CheckedImage::set_environment(const std::vector<std::string>& entries) {
  if (!entries.empty() && reader.manifest().start_folder.empty())
    fail(
        error("{} is from an older hkc, whose programs can't take --env", path).advise("restart it without"));
  environment = entries;
}

std::vector<std::string> CheckedImage::check() {
  std::vector<std::string> changes = files->check().value();
  find_large_files();
  return changes;
}

void CheckedImage::claim() {
  files->claim().value();
  find_large_files();
}

// They are mapped before the undo, so one that the job has since renamed or deleted is taken from where it
// is.
void CheckedImage::find_large_files() {
  large_file_maps = maps;
  std::set<std::string> names;
  for (const SavedProcess& process : processes()) {
    for (const host::MappingRecord& mapping : process.mappings) {
      if (mapping.kind == host::MappingKind::private_file) names.insert(process.text(mapping.name));
    }
  }
  for (const std::string& name : names) large_file_maps.push_back({name, files->present_path(name).value()});
  check_large_files(processes(), large_file_maps).value();
}

std::span<const SavedProcess> CheckedImage::processes() const {
  return tree ? std::span(tree->processes) : std::span(&saved, 1);
}

std::string CheckedImage::hand_over_values() const {
  Assignments entries = setting_variables();
  entries.push_back(fmt::format("{}={}", host::kImageKey, path));
  entries.push_back(fmt::format("{}={}", host::kPrefixKey, install_prefix()));
  entries.push_back(fmt::format("{}={}", host::kGpuMapKey, gpus.gpu_map));
  entries.push_back(fmt::format("{}={}", host::kStartFolderKey,
                                host::files::map_path(maps, reader.manifest().start_folder)));
  if (!maps.empty()) entries.push_back(fmt::format("{}=1", host::files::kPathsMappedKey));
  for (const host::files::PathMap& map : maps)
    entries.push_back(
        fmt::format("{}={}{}{}", history::kMovedKey, map.from, history::kMoveSeparator, map.to));
  entries.push_back(fmt::format("{}={}", host::files::kHistoryKey, files->history_folder()));
  entries.emplace_back(sys::launchers_stderr_entry());
  if (!steps_entry.empty()) entries.push_back(steps_entry);
  for (const std::string& entry : environment)
    entries.push_back(fmt::format("{}={}", host::kEnvironmentKey, entry));
  if (const char* socket_name = getenv(voting::kRefereeVariable)) {
    // For the root, and for the programs that the job starts later.
    entries.push_back(fmt::format("{}={}", voting::kRefereeVariable, socket_name));
    entries.push_back(fmt::format("{}={}", host::kEnvironmentKey, entries.back()));
  }
  std::string values;
  for (const std::string& entry : entries) values += entry + '\0';
  return values;
}

}  // namespace hkc::restore
