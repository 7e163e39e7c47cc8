#include "src/jobs/launch/steps/command.h"

#include <algorithm>
#include <filesystem>

#include "src/base/log.h"
#include "src/jobs/launch/launcher.h"
#include "src/store/names.h"

namespace hkc::jobs::steps {
namespace {

// These send the tasks' streams elsewhere or change them, or must see the real program.
constexpr std::string_view kMpirunsObstacles =
    "tag-output timestamp-output merge-stderr-to-stdout output-filename output xml xml-file xterm app s "
    "preload-binary path";
constexpr std::string_view kSrunsObstacles =
    "o output e error pty multi-prog bcast container container-image container-name";

bool asks_for_help(const std::string& word) {
  return word == "--help" || word == "--version" || word == "-V" || word == "--usage" ||
         word == "--test-only";
}

bool has_own_hkc(const Words& words) {
  for (size_t at = 1; at < words.size(); ++at) {
    if (is_hkc_run(words, at) || store::name_of(words[at]) == "hkc-restart") return true;
  }
  return false;
}

Status check_option(const LauncherOption& option, const Words& words, StepCommand& command) {
  const bool is_srun = command.kind == sys::Launcher::srun;
  if (option.is_one_of(is_srun ? "i input" : "stdin")) {
    command.reads_input = option.value != "none";
    if (option.value == "none" || option.value == "all" ||
        option.value.find_first_not_of("0123456789") == std::string::npos)
      return {};
  } else if (option.is_one_of("mca gmca prtemca")) {
    if (option.end - option.begin < 2 || words[option.begin + 1].find("output") == std::string::npos)
      return {};
  } else if (!option.is_one_of(is_srun ? kSrunsObstacles : kMpirunsObstacles)) {
    command.labels_lines |= is_srun && option.is_one_of("l label");
    command.keeps_lines_whole &= !option.is_one_of("u unbuffered");
    return {};
  }
  return error("hkc can't pass its tasks' streams on as {} asks", printable(words[option.begin]));
}

Status check_surroundings(const Request& request, const StepCommand& command) {
  for (const char* name :
       {"SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE", "SRUN_INPUT", "SRUN_OUTPUT", "SRUN_ERROR",
        "OMPI_MCA_orte_output_filename", "OMPI_MCA_orte_tag_output", "OMPI_MCA_orte_timestamp_output"}) {
    if (!value_in(request.inheritance.environment, name).empty())
      return error("hkc can't pass its tasks' streams on as {} asks", name);
  }
  const auto names_descriptor = [](const std::string& word) {
    return word.find("/dev/fd/") != std::string::npos || word.find("/proc/self/") != std::string::npos;
  };
  if (std::ranges::any_of(request.command, names_descriptor))
    return error("it names one of the script's descriptors");
  if (request.root != own_root()) return error("it runs in a container");
  std::error_code ignored;
  const std::string real = std::filesystem::canonical(
      std::filesystem::path(request.inheritance.folder) / request.command[0], ignored);
  if (command.kind == sys::Launcher::mpirun && sys::launcher_named(real) != command.kind &&
      !real.ends_with("/prterun") && !real.ends_with("/prte"))
    return error("its launcher is not Open MPI's");
  return real.ends_with(".hydra") || real.ends_with(".mpich") ? error("its launcher is not Open MPI's")
                                                              : Status();
}

}  // namespace

Result<std::optional<StepCommand>> StepCommand::read(const Request& request) {
  const Words& words = request.command;
  StepCommand command{.kind = sys::launcher_named(words[0]), .words = words};
  if (words.size() == 1 || asks_for_help(words[1]) || has_own_hkc(words)) return std::optional<StepCommand>();
  if (const Status fit = check_surroundings(request, command); !fit) return fit.error();
  command.keeps_lines_whole = command.kind == sys::Launcher::srun &&
                              value_in(request.inheritance.environment, "SLURM_UNBUFFEREDIO").empty();
  command.labels_lines = command.kind == sys::Launcher::srun &&
                         !value_in(request.inheritance.environment, "SLURM_LABELIO").empty();

  for (auto from = words.begin() + 1; from != words.end();) {
    const auto to = std::find(from, words.end(), ":");
    if (to != words.end() && command.kind == sys::Launcher::srun) return error("it has several components");
    Words part{words[0]};
    part.insert(part.end(), from, to);
    const Result<size_t> length = launcher_length(part);
    if (!length) return Error{length.error().what, "give options with values as --NAME=VALUE"};
    part.resize(*length);
    for (const LauncherOption& option : options_in(part)) {
      if (const Status fit = check_option(option, part, command); !fit) return fit.error();
    }
    if (command.programs.empty()) command.launcher = part;
    command.programs.push_back(from - words.begin() + *length - 1);
    from = to == words.end() ? to : to + 1;
  }
  return std::optional(std::move(command));
}

Words StepCommand::with(const Words& first_launcher, const Words& lead) const {
  Words all = first_launcher;
  for (size_t at = launcher.size(); at < words.size(); ++at) {
    if (std::ranges::count(programs, at) != 0) all.insert(all.end(), lead.begin(), lead.end());
    all.push_back(words[at]);
  }
  return all;
}

std::string describe_step(const Request& request) {
  constexpr size_t kLongest = 120;
  std::string text = store::name_of(request.command[0]);
  for (size_t at = 1; at < request.command.size(); ++at) text += " " + request.command[at];
  if (text.size() > kLongest)
    text = text.substr(0, kLongest / 2) + "..." + text.substr(text.size() - kLongest / 2);
  return fmt::format("the step [{}]", printable(text));
}

std::string value_in(const Words& environment, std::string_view name) {
  for (const std::string& entry : environment) {
    if (entry.starts_with(name) && entry[name.size()] == '=') return entry.substr(name.size() + 1);
  }
  return "";
}

}  // namespace hkc::jobs::steps
