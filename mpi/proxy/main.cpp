// hkc-mpi-proxy: one for each rank, and the only process that runs the real Open MPI.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "mpi/proxy/coordinator.h"
#include "src/base/directory.h"
#include "src/base/settings/settings.h"
#include "src/sys/job_mark.h"

namespace hkc::mpi::proxy {
namespace {

std::atomic<bool> must_abort{false};

// The app's files must close when the app closes them.
void let_go_of_the_apps_descriptors(int socket) {
  const char* launchers = std::getenv("PMI_FD");
  for (const std::string& name : list_directory("/proc/self/fd").value()) {
    const int fd = std::stoi(name);
    if (fd > STDERR_FILENO && fd != socket && (launchers == nullptr || name != launchers)) close(fd);
  }
  const int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  if (nothing > STDERR_FILENO) close(nothing);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
}

// mpirun ends the job when a rank dies, with that rank's status. srun must be told to.
void end_with_the_rank(int socket) {
  pollfd closed{socket, POLLRDHUP, 0};
  while (poll(&closed, 1, -1) < 0) {
  }
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr && std::getenv("SLURM_STEP_ID") != nullptr) {
    must_abort = true;
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  _exit(kExitFailure);
}

template <class Body>
void or_die(const Body& body) {
  const Status status = attempt(body);
  if (status) return;
  log_error("{}", status.error().message());
  _exit(kExitFailure);
}

void serve(int socket) {
  let_go_of_the_apps_descriptors(socket);
  set_log_level(settings().log);
  prctl(PR_SET_TIMERSLACK, 1000);
  std::thread(end_with_the_rank, socket).detach();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  Pump pump;
  Coordinator coordinator(socket, pump);
  std::thread link([&] { or_die([&] { coordinator.serve(); }); });
  or_die([&] {
    pump.run([&] {
      if (must_abort) MPI_Abort(MPI_COMM_WORLD, 1);
      coordinator.listen();
    });
  });
  link.join();
  MPI_Finalize();
  coordinator.tell_rank(ranks::Verb::answer);
  _exit(0);
}

}  // namespace
}  // namespace hkc::mpi::proxy

int main(int argc, char** argv) {
  const int socket = argc == 2 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  if (socket <= STDERR_FILENO) {
    hkc::log_error("hkc-mpi-proxy is started by hkc itself; use 'mpirun hkc run -- PROGRAM'");
    return 2;
  }
  // It is no part of the rank's job, and must not show in the rank's wait().
  hkc::sys::JobMark::leave_job();
  if (fork() != 0) _exit(0);
  hkc::mpi::proxy::or_die([&] { hkc::mpi::proxy::serve(socket); });
}
