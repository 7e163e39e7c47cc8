// hkc inspect: what an image holds, and where the bytes and the time went.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "src/base/file.h"
#include "src/image/describe.h"
#include "src/image/reader.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/images/grid_map.h"
#include "tools/hkc/images/inspect_json.h"
#include "tools/hkc/images/lossy_arrays.h"
#include "tools/hkc/images/processes.h"

namespace hkc::cli {
namespace {

constexpr size_t kSectionsShown = 12;

void field(std::string_view label, const std::string& value) { print("{:<10}{}", label, value); }

void show_identity(const image::Reader& image) {
  const image::Manifest& manifest = image.manifest();
  std::string command;
  for (const std::string& word : manifest.arguments) command += (command.empty() ? "" : " ") + word;
  field("image", fmt::format("{} (format {}, hkc {})", image.path(), image.format(), manifest.version));
  field("program", manifest.program);
  field("command", command);
  field("taken",
        fmt::format("{} on {}, pid {}", describe_date(manifest.created_ns), manifest.host, manifest.pid));
  field("run", fmt::format("{}, checkpoint {}, restarts before it: {}", manifest.run, image.sequence(),
                           manifest.generation));
  if (!manifest.job.empty()) field("job", manifest.job);
  if (manifest.in_set()) field("rank", fmt::format("{} of {}", manifest.rank, manifest.ranks));
  if (manifest.base) field("delta of", manifest.base->name);
}

void show_processes(const std::vector<host::Member>& members) {
  if (!members.empty()) field("processes", std::to_string(members.size()));
  for (const std::string& line : draw_members(members)) field("", line);
}

void show_device(const image::DeviceSummary& device) {
  if (!device.initialised) return field("device", "CUDA is not initialised");
  field("driver", fmt::format("CUDA {}.{}, {}", device.driver_version / 1000,
                              device.driver_version % 1000 / 10, device.driver_path));
  for (const image::Gpu& gpu : device.gpus) {
    field("device",
          fmt::format("{}, sm_{}, {} in use, {}", gpu.name, gpu.sm, format_bytes(gpu.used_bytes), gpu.uuid));
  }
  if (device.launches.empty()) field("kernel", "none was caught part-way");
  for (const image::Launch& launch : device.launches) {
    print_line("");
    field("kernel", demangle(launch.kernel));
    field("", fmt::format("grid {} x {} x {}, block {} x {} x {}", launch.grid[0], launch.grid[1],
                          launch.grid[2], launch.block[0], launch.block[1], launch.block[2]));
    field("", image::describe_ctas(launch));
    for (const std::string& row : draw_grid(launch)) field("", row);
  }
}

void show_lossy_arrays(const image::Reader& image) {
  for (const LossyArray& each : lossy_arrays_of(image)) {
    field("lossy", fmt::format("{}: {}, bound {}, {} stored in {}, ratio {:.1f}", each.name,
                               each.array.declaration(), each.array.bound, format_bytes(each.array.bytes()),
                               format_bytes(each.stored_bytes), each.ratio()));
  }
}

void show_bytes(const image::Reader& image) {
  static constexpr std::string_view kRow = "{:<32}{:>12}{:>12}{:>12}{:>12}";
  const auto row = [&](std::string_view name, const image::Totals& totals) {
    print(kRow, name, format_bytes(totals.raw), format_bytes(totals.zero), format_bytes(totals.inherited),
          format_bytes(totals.stored));
  };
  std::vector<const image::Section*> sections;
  for (const image::Section& section : image.sections()) sections.push_back(&section);
  std::ranges::stable_sort(sections, std::greater{},
                           [](const image::Section* section) { return section->totals.raw; });
  print(kRow, "bytes", "raw", "zeros", "in base", "stored");
  image::Totals rest = image.totals();
  for (const image::Section* section : std::span(sections).first(std::min(sections.size(), kSectionsShown))) {
    const image::Totals& totals = section->totals;
    row("  " + section->name, totals);
    rest = {rest.raw - totals.raw, rest.zero - totals.zero, rest.inherited - totals.inherited,
            rest.stored - totals.stored};
  }
  row(sections.size() > kSectionsShown ? "  index and other sections" : "  index", rest);
  row("  total", image.totals());
}

void show_time(const image::Timing& timing) {
  const auto row = [](std::string_view step, uint64_t us) {
    print("  {:<30}{:>12}", step, image::describe_time(std::chrono::microseconds(us)));
  };
  print_line("time from the request until");
  row("the device was at rest", timing.freeze_us);
  row("the program ran again", timing.stall_us);
  row("the data was written", timing.written_us);
}

void show_set(const store::ListedSet& set) {
  static constexpr std::string_view kRow = "{:>6}  {:<24}{:>12}{:>12}  {}";
  const std::vector<uint32_t> missing = set.missing();
  field("set",
        fmt::format(
            "{}: {} ranks, {}, {}", set.path, set.checkpoint.ranks, format_bytes(set.totals().stored),
            missing.empty() ? "complete" : "lacks " + store::describe_ranks(missing) + " in this folder"));
  print(kRow, "rank", "host", "raw", "stored", "kernels caught part-way");
  for (const store::ListedImage& each : set.images) {
    if (each.damage) {
      print("{:>6}  {}", "-", each.damage->what);
      continue;
    }
    const std::vector<image::Launch>& launches = each.manifest.device.launches;
    print(kRow, each.manifest.rank, each.manifest.host, format_bytes(each.totals.raw),
          format_bytes(each.totals.stored),
          launches.size() == 1 ? "1, " + image::describe_ctas(launches[0]) : std::to_string(launches.size()));
  }
  print_line("");
}

int inspect(const Arguments& arguments) {
  const std::string& target = arguments["IMAGE"];
  const store::ListedSet set = store::find_set(target).value();
  const std::string path = std::filesystem::is_regular_file(target) ? target : set.images[0].path;
  const image::Reader image = image::Reader::open(path, {.any_owner = true, .open_bases = false}).value();
  if (arguments.has("--json")) {
    write_all(STDOUT_FILENO, image_as_json(image, set) + "\n").value();
    return 0;
  }
  if (set.is_set) show_set(set);
  show_identity(image);
  show_processes(members_of(image));
  show_device(image.manifest().device);
  show_lossy_arrays(image);
  print_line("");
  show_bytes(image);
  print_line("");
  show_time(image.timing());
  return 0;
}

}  // namespace

Command inspect_command() {
  return {
      "inspect",
      "Show what an image holds: its processes, its kernels' CTAs, and where the bytes and the time went",
      {{"--json", "", "Print JSON"},
       {"IMAGE", "", "A .hkc file, a set's pattern, or a folder for its newest complete checkpoint", true}},
      inspect};
}

}  // namespace hkc::cli
