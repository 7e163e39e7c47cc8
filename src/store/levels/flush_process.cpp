#include "src/store/levels/flush_process.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "src/base/bytes.h"
#include "src/base/directory.h"
#include "src/base/process/orphan.h"

namespace hkc::store {
namespace {

std::string flusher_path() { return install_prefix() + "/libexec/hkc/hkc-flush"; }

}  // namespace

bool can_start_flush_process() {
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return getpid() != 1 && is_subreaper == 0 && access(flusher_path().c_str(), X_OK) == 0;
}

Status start_flush_process(const Publication& publication, const std::string& run) {
  return start_orphan({flusher_path(), std::to_string(getpid()), run, to_hex(to_bytes(publication))});
}

}  // namespace hkc::store
