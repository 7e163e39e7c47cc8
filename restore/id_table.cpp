#include "restore/id_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "src/ids/roll.h"

namespace hkc::restore {

IdTable::IdTable(int first_free) {
  const Fd made(memfd_create("hkc-ids", MFD_CLOEXEC));
  if (!made || fcntl(made.get(), F_SETFL, O_APPEND) != 0) fail(os_error("cannot make the table of ids"));
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  file_.reset(fcntl(made.get(), F_DUPFD_CLOEXEC, first_free));
  if (!file_) fail(os_error("cannot place the table of ids").advise("raise the limit with ulimit -n"));
  setrlimit(RLIMIT_NOFILE, &limit);
}

void IdTable::add(pid_t seen, pid_t real) {
  const ids::IdPair pair = {seen, real};
  write_all(file_.get(), {reinterpret_cast<const char*>(&pair), sizeof pair}).value();
}

std::string IdTable::hand_over_value() const { return fmt::format("{}={}", ids::kRollKey, file_.get()); }

}  // namespace hkc::restore
