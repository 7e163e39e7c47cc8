// What the stand-in for libmpi calls.
#include <unistd.h>

#include "src/checkpoint/service.h"
#include "src/checkpoint/startup.h"

namespace {

template <class Step>
void with_own_service(const Step& step) {
  const hkc::Status done = hkc::attempt([&] { step(hkc::checkpoint::own_service()); });
  if (done) return;
  hkc::log_error("MPI can't run under hkc here: {}", done.error().message());
  _exit(hkc::kExitFailure);
}

}  // namespace

// Under a wrapper script the process takes part from now on, or the launcher's signal would kill it.
void hkc_mpi_expect() noexcept {
  with_own_service([](hkc::checkpoint::Service& service) { service.expect_mpi_job(); });
}

void hkc_mpi_join(hkc::ranks::Joining* joining) noexcept {
  with_own_service([&](hkc::checkpoint::Service& service) { service.join_mpi_job(*joining); });
}

void hkc_mpi_log(const char* text) noexcept { hkc::log_line(text); }

void hkc_mpi_leave() noexcept {
  with_own_service([](hkc::checkpoint::Service& service) { service.leave_mpi_job(); });
}
