#include "tests/mpi/support/job.h"

#include <csignal>
#include <cstdlib>

#include "src/base/directory.h"

namespace hkc::test {
namespace {

Command job_command(const Words& argv, const TempDir& folder, Environment env) {
  env.merge(mpi_environment());
  // Open MPI keeps its files there, and a killed job leaves them behind.
  env.merge(Environment{{"TMPDIR", folder.path()}, {"OMPI_MCA_btl_vader_backing_directory", folder.path()}});
  return {argv, env, folder.path()};
}

}  // namespace

std::string mpi_program(const std::string& name) {
  const char* prefix = std::getenv("TEST_MPI_PREFIX");
  return (prefix != nullptr ? prefix + std::string("/bin") : HKC_MPI_PROGRAMS) + "/" + name;
}

Words mpirun(int ranks) {
  return {mpi_program("mpirun"), "--oversubscribe", "--bind-to", "none", "-np", std::to_string(ranks)};
}

// Naming the components spares each process a search for hardware.
Environment mpi_environment() {
  const bool ucx = std::getenv("TEST_MPI_UCX") != nullptr;
  Environment env{{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                  {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                  {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
                  {"OMPI_MCA_pml", ucx ? "ucx" : "ob1"},
                  {"OMPI_MCA_btl", "self,vader"},
                  {"OMPI_MCA_osc", "sm"},
                  {"HWLOC_COMPONENTS", "-gl,-opencl,-pci,-linuxio"},
                  {"HWLOC_PLUGINS_PATH", "/nonexistent"},
                  {"HKC_CACHE", "off"}};
  if (ucx)
    env.merge(Environment{
        {"OMPI_MCA_pml_ucx_tls", "any"}, {"OMPI_MCA_pml_ucx_devices", "any"}, {"UCX_TLS", "self,sm"}});
  if (const char* prefix = std::getenv("TEST_MPI_PREFIX"))
    env["LD_LIBRARY_PATH"] = prefix + std::string("/lib");
  return env;
}

MpiJob::MpiJob(const Words& argv, const TempDir& folder, Environment env)
    : Child(job_command(argv, folder, std::move(env))) {}

MpiJob::~MpiJob() {
  signal(SIGTERM);
  static_cast<void>(attempt([&] { wait(std::chrono::seconds(20)); }));
}

std::vector<pid_t> MpiJob::processes() const {
  std::vector<pid_t> found;
  for (const std::string& name : list_directory("/proc").value()) {
    const Result<std::string> status = read_file("/proc/" + name + "/status");
    if (status && status->find(fmt::format("\nPPid:\t{}\n", pid())) != std::string::npos)
      found.push_back(std::stoi(name));
  }
  return found;
}

std::string MpiJob::request(pid_t to) {
  kill(to != 0 ? to : pid(), SIGUSR1);
  return await_err("hkc: checkpoint ");
}

void MpiJob::checkpoint(pid_t to) {
  constexpr std::string_view kSaved = "hkc: checkpoint saved: ";
  const std::string line = request(to);
  if (!line.starts_with(kSaved)) fail(error("{}", line));
}

Outcome MpiJob::kill_a_rank() {
  kill(processes().at(0), SIGKILL);
  return wait();
}

}  // namespace hkc::test
