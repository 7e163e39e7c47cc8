#include "tools/hkc/images/inspect_json.h"

#include <nlohmann/json.hpp>
#include "tools/hkc/images/lossy_arrays.h"
#include "tools/hkc/images/processes.h"

namespace hkc::cli {
namespace {

using Json = nlohmann::ordered_json;

Json bytes(const image::Totals& totals) {
  return {
      {"raw", totals.raw}, {"stored", totals.stored}, {"zero", totals.zero}, {"inherited", totals.inherited}};
}

Json timing(const image::Timing& timing) {
  const auto ms = [](uint64_t us) { return static_cast<double>(us) / 1000; };
  return {{"freeze_ms", ms(timing.freeze_us)},
          {"stall_ms", ms(timing.stall_us)},
          {"written_ms", ms(timing.written_us)}};
}

Json launches(const image::DeviceSummary& device) {
  constexpr std::array kStates{"finished", "in_flight", "unstarted"};
  Json list = Json::array();
  for (const image::Launch& launch : device.launches) {
    Json map = Json::array();
    for (const image::CtaRun& run : launch.map)
      map.push_back({{"state", kStates.at(static_cast<size_t>(run.state))}, {"count", run.count}});
    list.push_back(
        {{"kernel", launch.kernel},
         {"grid", launch.grid},
         {"block", launch.block},
         {"ctas",
          {{"finished", launch.finished}, {"in_flight", launch.in_flight}, {"unstarted", launch.unstarted}}},
         {"map", map}});
  }
  return list;
}

Json device(const image::DeviceSummary& device) {
  Json gpus = Json::array();
  for (const image::Gpu& gpu : device.gpus) {
    gpus.push_back({{"uuid", gpu.uuid}, {"name", gpu.name}, {"sm", gpu.sm}, {"used_bytes", gpu.used_bytes}});
  }
  return {{"initialised", device.initialised},
          {"driver_version", device.driver_version},
          {"driver_path", device.driver_path},
          {"gpus", gpus}};
}

Json processes(const image::Reader& image) {
  Json all = Json::array();
  for (const host::Member& member : members_of(image)) {
    uint64_t inherited = 0;
    for (const host::PageRange& range : member.inherited) inherited += range.size;
    all.push_back({{"pid", member.pid},
                   {"parent", member.parent},
                   {"group", member.group},
                   {"session", member.session},
                   {"state", name_of(member.state)},
                   {"name", member.name},
                   {"command", member.command},
                   {"bytes_shared_with_parent", inherited}});
  }
  return all;
}

Json lossy_arrays(const image::Reader& image) {
  Json all = Json::array();
  for (const LossyArray& each : lossy_arrays_of(image)) {
    all.push_back({{"name", each.name},
                   {"array", each.array.declaration()},
                   {"bound", each.array.bound},
                   {"bytes", each.array.bytes()},
                   {"stored", each.stored_bytes},
                   {"ratio", each.ratio()}});
  }
  return all;
}

Json whole_set(const store::ListedSet& set) {
  Json images = Json::array();
  for (const store::ListedImage& each : set.images) {
    if (each.damage) continue;
    images.push_back({{"rank", each.manifest.rank},
                      {"path", each.path},
                      {"host", each.manifest.host},
                      {"bytes", bytes(each.totals)},
                      {"launches", launches(each.manifest.device)}});
  }
  return {{"path", set.path}, {"missing", set.missing()}, {"bytes", bytes(set.totals())}, {"images", images}};
}

}  // namespace

std::string image_as_json(const image::Reader& image, const store::ListedSet& set) {
  const image::Manifest& manifest = image.manifest();
  Json sections = Json::array();
  for (const image::Section& section : image.sections())
    sections.push_back({{"name", section.name}, {"bytes", bytes(section.totals)}});
  const Json all{{"format", image.format()},
                 {"path", image.path()},
                 {"id", image.id().hex()},
                 {"run", manifest.run},
                 {"job", manifest.job},
                 {"sequence", image.sequence()},
                 {"generation", manifest.generation},
                 {"rank", manifest.rank},
                 {"ranks", manifest.ranks},
                 {"base", manifest.base ? Json(manifest.base->name) : Json()},
                 {"program", manifest.program},
                 {"arguments", manifest.arguments},
                 {"pid", manifest.pid},
                 {"host", manifest.host},
                 {"hkc_version", manifest.version},
                 {"created_unix_ms", manifest.created_ns / 1'000'000},
                 {"bytes", bytes(image.totals())},
                 {"timing", timing(image.timing())},
                 {"launches", launches(manifest.device)},
                 {"device", device(manifest.device)},
                 {"processes", processes(image)},
                 {"sections", sections},
                 {"lossy", lossy_arrays(image)},
                 {"set", set.is_set ? whole_set(set) : Json()}};
  return all.dump(2, ' ', true, Json::error_handler_t::replace);
}

}  // namespace hkc::cli
