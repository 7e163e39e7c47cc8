#include <fcntl.h>

#include "src/host/records/kinds.h"
#include "src/host/restart/opener.h"
#include "src/host/stopped/descriptors/of_process.h"

namespace hkc::host::files {
namespace {

void open_pidfds_of_the_gone(Restoring& restoring) {
  std::map<uint64_t, EndedProcess> stand_ins;
  for (const Description& description : restoring.image.records.descriptions) {
    const auto saved = description.kind == KindId::pidfd ? decode<Pidfd>(description.state) : Pidfd();
    if (!saved.is_gone) continue;
    const pid_t pid = stand_ins.try_emplace(saved.inode, saved.status).first->second.pid();
    restoring.ends[description.fds[0]][0] =
        must_open(open_pidfd_of(pid, description.flags).release(), "make a pidfd");
  }
}

// Any other only keeps its number for a late step.
Fd open_pidfd(const Description& description, Restoring& restoring) {
  Fd& made = restoring.ends[description.fds[0]][0];
  return made ? std::move(made) : open_file("/dev/null", O_PATH).value();
}

}  // namespace

const Opener kPidfdOpener{KindId::pidfd, nullptr, open_pidfd, nullptr, open_pidfds_of_the_gone};

}  // namespace hkc::host::files
