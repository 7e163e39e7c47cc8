#include "restore/options.h"

#include <getopt.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/base/settings/values.h"
#include "src/base/version.h"
#include "src/jobs/name.h"
#include "src/jobs/place.h"
#include "src/jobs/saved/ownership.h"
#include "src/jobs/steps/protocol.h"
#include "src/store/folders.h"
#include "src/usage/describe.h"

namespace hkc::restore {
namespace {

struct Flag {
  cli::Option usage;
  void (*take)(Options& options, const char* value);
};

void take_variable(Options& to, const char* given) {
  const std::string_view entry = given;
  const std::string_view name = entry.substr(0, entry.find('='));
  if (name.empty() || name == entry) fail(error("--env takes NAME=VALUE, not '{}'", entry));
  if (name.starts_with("HKC_"))
    fail(error("--env can't set {}: put it in hkc-restart's own environment", name));
  if (name.starts_with("_HKC_") || name == "LD_PRELOAD")
    fail(error("--env can't set {}, which hkc needs", name));
  to.environment.emplace_back(entry);
}

std::vector<Flag> flag_table() {
  return {
      {{"--check", "",
        "Only say whether this machine could restart it (status 0 or 1), and what that would undo"},
       [](Options& to, const char*) { to.check = true; }},
      {{"--map", "OLD=NEW", "The file or folder OLD is now at NEW; may be repeated"},
       [](Options& to, const char* value) {
         to.files.maps.push_back(host::files::parse_path_map(value).value());
       }},
      {{"--here", "",
        "If the job's folder was copied to the working directory with its images, go on in the copy"},
       [](Options& to, const char*) { to.here = true; }},
      {{"--files", "POLICY",
        "When a file has changed, or the original run is still alive: refuse (the default),\n"
        "use every file as it is, or also cut output files back to the checkpoint\n"
        "Takes check, keep or cut"},
       [](Options& to, const char* value) {
         to.files.policy = host::files::parse_file_policy(value).value();
       }},
      {{"--env", "NAME=VALUE", "Set this variable in every process of the job; may be repeated"},
       take_variable},
      {{"--any-owner", "", "Accept an image that another user owns or can write"},
       [](Options& to, const char*) { to.any_owner = true; }},
      {{"--run", "UUID", "In DIR, look only at the checkpoints of this run; the start of its UUID will do"},
       [](Options& to, const char* value) { to.run = value; }},
      {{"--skip", "NUMBER", "In DIR, pass over the checkpoint with this number; may be repeated"},
       [](Options& to, const char* value) {
         const std::optional<unsigned> number = parse_count(value);
         if (!number) fail(error("--skip takes a checkpoint's number, not '{}'", value));
         to.skipped.insert(*number);
       }},
      {{"--for", "RECORD", "From hkc run --resume: refuse the image of another command than this one"},
       [](Options& to, const char* value) { to.claimant = jobs::Claimant::from_text(value); }},
  };
}

cli::Tool describe(const std::vector<Flag>& flags) {
  cli::Command command{
      .summary =
          "Restarts a program from its image. It stays in the foreground, passes signals on, and exits as "
          "the\n"
          "program does; its own failures give status 125. HKC_* variables override the image's settings.",
      .options = {{"IMAGE|DIR", "", "An image, or a folder whose newest image that verifies is used", true}},
      .failure_status = kExitFailure};
  for (const Flag& flag : flags) command.options.push_back(flag.usage);
  return {"hkc-restart", "Restart a program that hkc has checkpointed", {command}};
}

}  // namespace

std::optional<TaskImage> task_image() {
  std::istringstream words(jobs::environment_value(jobs::steps::kTaskImageVariable));
  TaskImage image;
  return jobs::steps::is_in_task() && words >> image.created_ns >> image.is_set ? std::optional(image)
                                                                                : std::nullopt;
}

store::RecoveryOptions Options::wanted() const {
  const auto accept = [this, task = task_image()](const store::Checkpoint& checkpoint) {
    // A task goes on only with its script.
    if (task ? checkpoint.created_ns != task->created_ns : checkpoint.is_of_step()) return false;
    return checkpoint.run.starts_with(run) && !skipped.contains(checkpoint.sequence);
  };
  return {.accept = accept, .any_owner = any_owner};
}

void Options::check_job(const image::Reader& image) const {
  if (claimant) jobs::check_claim(*claimant, image).value();
  if (!task_image() && store::checkpoint_of(image.manifest(), 0).is_of_step()) {
    fail(error("{} is of a step of a job script", printable(image.path()))
             .advise("go on with the script by the 'hkc run --resume' that started it"));
  }
  if (image.manifest().rank == 0 && !task_image())
    jobs::warn_of_changed_programs(image.manifest(),
                                   jobs::this_place(store::home_folder(image.path())).image_folder);
}

host::files::RestoreOptions Options::files_for(const image::Reader& image) const {
  const jobs::Place before{image.manifest().start_folder, image.manifest().image_folder};
  if (host::files::map_path(files.maps, before.start_folder) != before.start_folder) return files;
  const jobs::Place now = jobs::this_place(store::home_folder(image.path()));
  std::optional<jobs::Move> move;
  if (access(before.start_folder.c_str(), F_OK) != 0) {
    move = jobs::find_move(before, now.image_folder);
  } else if (here) {
    move = jobs::find_move(before, now);
  }
  if (!move) return files;
  if (image.manifest().rank == 0)
    log_info("the job has moved from {} to {}", printable(move->from), printable(move->to));
  host::files::RestoreOptions moved = files;
  moved.maps.push_back({move->from, move->to});
  return moved;
}

// By getopt, since CLI11 would add to the time of every restart.
Options parse_options(int argc, char** argv) {
  constexpr int kFirstFlag = 256;
  const std::vector<Flag> flags = flag_table();
  if (argc == 2 && cli::print_description(describe(flags), argv[1])) std::exit(0);
  std::vector<option> known{{"help", no_argument, nullptr, 'h'}, {"version", no_argument, nullptr, 'v'}};
  for (int number = kFirstFlag; const Flag& flag : flags) {
    const int argument = flag.usage.value.empty() ? no_argument : required_argument;
    known.push_back({flag.usage.name.c_str() + 2, argument, nullptr, number++});
  }
  known.emplace_back();

  Options options;
  for (int found = 0; (found = getopt_long(argc, argv, ":h", known.data(), nullptr)) != -1;) {
    switch (found) {
      case 'h': std::fputs(cli::help_text(describe(flags)).c_str(), stdout); std::exit(0);
      case 'v': std::printf("hkc-restart %s\n", version()); std::exit(0);
      case ':': fail(error("{} needs a value", argv[optind - 1]));
      case '?': {
        const bool is_letter = optopt > 0 && optopt < kFirstFlag;
        fail(error("unknown option {}", is_letter ? fmt::format("-{:c}", optopt) : argv[optind - 1]));
      }
      default: flags[found - kFirstFlag].take(options, optarg);
    }
  }
  if (argc - optind != 1) fail(error("name one image or folder"));
  options.target = argv[optind];
  return options;
}

}  // namespace hkc::restore
