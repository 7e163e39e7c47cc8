// hkc run --resume and --supervise: the commands that start and restart the job.
#include <algorithm>
#include <cstdlib>

#include "src/base/directory.h"
#include "src/base/settings/values.h"
#include "src/jobs/launch/job.h"
#include "src/jobs/launch/launcher.h"
#include "src/jobs/name.h"
#include "src/sys/pipe_position.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/run/run.h"
#include "tools/hkc/run/vote_flags.h"

namespace hkc::cli {
namespace {

using Words = std::vector<std::string>;

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// An `hkc run` behind the launcher names the folder and the job too, so its flags become ours.
void take_inner_flags(Arguments& arguments) {
  const std::vector<Option> options = run_command().options;
  Words& words = arguments.program;
  auto word = words.begin() + 2;
  for (; word != words.end() && word->starts_with('-') && *word != "--"; ++word) {
    const size_t equals = word->find('=');
    const auto option = std::ranges::find(options, word->substr(0, equals), &Option::name);
    const bool value_follows =
        option != options.end() && !option->value.empty() && equals == std::string::npos;
    if (option == options.end() || (value_follows && word + 1 == words.end()))
      fail(error("bad flag {} for the ranks' hkc run", *word));
    arguments.given[option->name] = value_follows                 ? *++word
                                    : equals == std::string::npos ? "true"
                                                                  : word->substr(equals + 1);
    arguments.every[option->name].push_back(arguments[option->name]);
  }
  words.erase(words.begin(), word != words.end() && *word == "--" ? word + 1 : word);
  if (words.empty()) fail(error("the ranks' hkc run is given no program"));
}

Words take_launcher(Arguments& arguments) {
  Words& words = arguments.program;
  const auto end = words.begin() + static_cast<ptrdiff_t>(jobs::launcher_length(words).value());
  Words launcher(words.begin(), end);
  words.erase(words.begin(), end);
  if (!launcher.empty() && jobs::is_hkc_run(words, 0)) take_inner_flags(arguments);
  return launcher;
}

// mpirun gives ranks on other nodes next to nothing of its environment.
Words with_environment(const Words& launcher, const Arguments& arguments) {
  Words words = joined(joined(launcher, {"env"}), setting_variables());
  words.push_back(fmt::format("{}={}", kClaimedJobVariable, jobs::environment_value("HKC_JOB")));
  words.push_back(fmt::format("{}=", jobs::kDerivedJobVariable));
  for (const char* name :
       {jobs::kStartHistoryVariable, jobs::kInvocationVariable, jobs::kResumableJobVariable})
    words.push_back(fmt::format("{}={}", name, jobs::environment_value(name)));
  if (const char* value = std::getenv(sys::kForwardedInputVariable))
    words.push_back(fmt::format("{}={}", sys::kForwardedInputVariable, value));
  if (arguments.has("--softgpu"))
    words.push_back("LD_LIBRARY_PATH=" + jobs::environment_value("LD_LIBRARY_PATH"));
  return words;
}

std::optional<jobs::Patience> read_supervision(const Arguments& arguments) {
  if (!is_on(arguments, "--supervise")) return std::nullopt;
  jobs::Patience patience;
  if (arguments.has("--retries")) {
    const std::optional<unsigned> retries = parse_count(arguments["--retries"]);
    if (!retries)
      fail(error("bad value '{}' for --retries", arguments["--retries"]).advise("use a whole number"));
    patience.retries = *retries;
  }
  if (arguments.has("--backoff")) {
    const auto backoff = parse_duration(arguments["--backoff"]);
    if (!backoff)
      fail(error("bad value '{}' for --backoff", arguments["--backoff"]).advise("use a time such as 5s"));
    patience.backoff = *backoff;
  }
  return patience;
}

host::files::RestoreOptions read_file_flags(const Arguments& arguments) {
  host::files::RestoreOptions options;
  if (arguments.has("--files")) options.policy = host::files::parse_file_policy(arguments["--files"]).value();
  for (const std::string& map : arguments.has("--map") ? arguments.every.at("--map") : Words())
    options.maps.push_back(host::files::parse_path_map(map).value());
  return options;
}

}  // namespace

void run_as_job(Arguments arguments) {
  const Words launcher = take_launcher(arguments);
  const host::files::RestoreOptions files = read_file_flags(arguments);
  std::vector<jobs::Move> maps;
  maps.reserve(files.maps.size());
  for (const host::files::PathMap& map : files.maps) maps.push_back({map.from, map.to});
  const auto [settings, claimant] = export_settings(arguments, maps, !launcher.empty());
  jobs::Job job{settings, read_supervision(arguments), launcher, files,
                claimant, is_on(arguments, "--fresh")};
  if (job.settings.exit_signal == 0 && job.settings.signal != SIGTERM &&
      trim(jobs::environment_value("HKC_EXIT_SIGNAL")).empty()) {
    setenv("HKC_EXIT_SIGNAL", "TERM", 1);
    job.settings.exit_signal = SIGTERM;
  }
  job.vote = read_vote_rule(arguments, job.supervision.has_value());
  if (job.vote) check_can_be_voted_on(job, !launcher.empty());
  setenv(kClaimedJobVariable, job.settings.job.c_str(), 1);

  const auto launch = [&](const Words& present, const Words& words) {
    job.execute(present.empty() ? words : joined(with_environment(present, arguments), words));
  };
  job.execute = [](const Words& command) { execute(command[0], command); };
  const std::string bin = install_prefix() + "/bin/";
  job.start = [&](const Words& present) {
    if (launcher.empty()) become_program(arguments.program);
    launch(present, joined({bin + "hkc", "run", "--"}, arguments.program));
  };
  job.restart = [&](const Words& present, const Words& words) {
    launch(present, joined({bin + "hkc-restart"}, words));
  };
  job.clear_nodes = [&](const Words& present) {
    launch(present, {bin + "hkc", "clean", "--node-only", "--quiet", "--job", job.settings.job});
  };
  jobs::run_job(job);
}

}  // namespace hkc::cli
