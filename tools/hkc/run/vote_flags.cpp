#include "tools/hkc/run/vote_flags.h"

#include <sys/stat.h>
#include <unistd.h>

#include "src/base/settings/values.h"
#include "src/jobs/name.h"

namespace hkc::cli {
namespace {

jobs::VoteRule parse_majority(const std::string& text) {
  constexpr unsigned kMostRuns = 99;
  const size_t slash = text.find('/');
  const unsigned majority = parse_count(text.substr(0, slash)).value_or(0);
  const unsigned runs = slash == std::string::npos ? 0 : parse_count(text.substr(slash + 1)).value_or(0);
  if (majority < 2 || majority > runs || runs > kMostRuns || 2 * majority <= runs) {
    fail(error("bad value '{}' for --vote", text)
             .advise(
                 fmt::format("use M/N, such as 2/3 or 3/5: N runs from 2 to {}, and M more than half of them",
                             kMostRuns)));
  }
  return {majority, runs};
}

bool input_comes_once() {
  struct stat status{};
  return isatty(STDIN_FILENO) != 0 || (fstat(STDIN_FILENO, &status) == 0 && S_ISSOCK(status.st_mode));
}

}  // namespace

std::optional<jobs::VoteRule> read_vote_rule(const Arguments& arguments, bool supervises) {
  const std::string value = arguments.has("--vote") ? arguments["--vote"] : "no";
  const std::optional<bool> is_wanted = parse_switch(value);
  if (is_wanted == false) {
    if (arguments.has("--vote-every")) fail(error("--vote-every needs --vote"));
    return std::nullopt;
  }
  jobs::VoteRule rule = is_wanted ? jobs::VoteRule{} : parse_majority(value);
  if (!supervises) fail(error("--vote needs --supervise"));
  if (arguments.has("--vote-every")) {
    rule.every = parse_count(arguments["--vote-every"]).value_or(0);
    if (rule.every == 0)
      fail(error("bad value '{}' for --vote-every", arguments["--vote-every"])
               .advise("use a whole number from 1"));
  }
  return rule;
}

void check_can_be_voted_on(const jobs::Job& job, bool has_launcher) {
  const auto refuse_if = [](bool is_so, std::string_view reason, const char* advice) {
    if (is_so) fail(error("this job can't be voted on: {}", reason).advise(advice));
  };
  refuse_if(has_launcher || jobs::this_task().count > 1, "it has a launcher or several tasks",
            "run one program directly, or leave out --vote");
  refuse_if(job.files.policy != host::files::FilePolicy::check,
            "with this --files, what a run has done to files might not be undone", "leave out --files");
  refuse_if(job.settings.sockets == Sockets::reset,
            "under HKC_SOCKETS=reset, each run would talk to the outside again", "leave that at refuse");
  refuse_if(job.settings.managed == ManagedMemory::host,
            "under HKC_MANAGED=host, the host reads results without any copy", "leave out one of the two");
  refuse_if(job.settings.io_uring, "under HKC_IO_URING=1, changes to files go unseen",
            "leave out one of the two");
  refuse_if(input_comes_once(), "its standard input is a terminal or a socket, which can't be read twice",
            "give it a file or a pipe, or add </dev/null");
}

}  // namespace hkc::cli
