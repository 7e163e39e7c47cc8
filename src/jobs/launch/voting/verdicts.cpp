#include "src/jobs/launch/voting/verdicts.h"

#include <fcntl.h>

#include <sstream>

#include "src/base/size_limit.h"
#include "src/jobs/journal.h"
#include "src/store/folders.h"

namespace hkc::jobs {
namespace {

constexpr std::string_view kVerdictsExtension = ".votes";

}  // namespace

const char* name_of(Verdict verdict) { return verdict == Verdict::confirmed ? "confirmed" : "outvoted"; }

// The verdict comes last, so a line that was cut short has none.
Status note_verdict(const Settings& settings, const std::string& run, uint64_t sequence, Verdict verdict) {
  return append_line(fmt::format("{}/.{}{}", settings.dir, settings.job, kVerdictsExtension),
                     fmt::format("{} {} {}", run, sequence, name_of(verdict)), O_CREAT);
}

std::map<std::pair<std::string, uint64_t>, Verdict> read_verdicts(const std::string& folder) {
  std::map<std::pair<std::string, uint64_t>, Verdict> verdicts;
  for (const std::string& name : store::names_in(folder)) {
    if (!name.starts_with('.') || !name.ends_with(kVerdictsExtension)) continue;
    const Result<std::string> text = read_within(folder + "/" + name, {1 << 30, "a job's verdicts"});
    std::istringstream lines(text ? *text : "");
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::string run;
      std::string word;
      uint64_t sequence = 0;
      words >> run >> sequence >> word;
      for (const Verdict verdict : {Verdict::confirmed, Verdict::outvoted}) {
        if (word == name_of(verdict)) verdicts[{run, sequence}] = verdict;
      }
    }
  }
  return verdicts;
}

}  // namespace hkc::jobs
