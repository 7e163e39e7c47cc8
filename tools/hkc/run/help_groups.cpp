#include "tools/hkc/run/help_groups.h"

#include <algorithm>
#include <sstream>

namespace hkc::cli {
namespace {

struct HelpGroup {
  const char* heading;
  const char* flags;
};

constexpr HelpGroup kHelpGroups[] = {
    {"Common options", "--resume --supervise --interval --dir --keep --rehearse --softgpu"},
    {"Signals and timing",
     "--signal --exit --exit-signal --exit-image --grace --watch --timeout --patience --mtbf"},
    {"Resuming and supervising", "--job --fresh --retries --backoff --vote --vote-every"},
    {"The job's files", "--files --map --leave-alone --history-limit --carry-limit"},
    {"What would refuse a checkpoint", "--sockets --managed --expendable --io-uring"},
    {"The size of images", "--compress --incremental --max-bytes"},
    {"Node-local storage", "--levels --local-dir --local-keep --node --group-size --parities --flush-rate"},
    {"Launchers and hosts", "--steps --spares --collectives"},
    {"Kernels and device memory",
     "--freeze --skip --tier-p --compile --cache --failed-trials --data-path --suspend-at-exit"},
};

}  // namespace

void sort_into_groups(std::vector<Option>& options) {
  auto unsorted = options.begin();
  for (const HelpGroup& group : kHelpGroups) {
    std::istringstream flags(group.flags);
    for (std::string flag; flags >> flag;) {
      const auto option = std::ranges::find(unsorted, options.end(), flag, &Option::name);
      if (option == options.end()) continue;
      option->group = group.heading;
      std::rotate(unsorted++, option, option + 1);
    }
  }
  for (; unsorted != options.end(); ++unsorted) unsorted->group = "Other options";
}

}  // namespace hkc::cli
