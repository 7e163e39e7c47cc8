#include "tests/mpi/programs/subject.h"

#include <dlfcn.h>
#include <fcntl.h>

#include <string_view>
#include <thread>

namespace subject {
namespace {

void with_threads(uint64_t seed) {
  MPI_Comm second = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &second);
  std::thread other(random_traffic, seed + 1, second, false);
  random_traffic(seed, MPI_COMM_WORLD, true);
  other.join();
}

// Rank 1 holds checkpoints off until it is told to release them, while messages flow.
void with_a_hold(uint64_t seed) {
  const auto call = [](const char* name) {
    CHECK(reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name))() == 0);
  };
  const bool holds = rank_in() == 1;
  if (holds) call("hkc_hold");
  MPI_Barrier(MPI_COMM_WORLD);
  std::thread traffic(random_traffic, seed, MPI_COMM_WORLD, true);
  while (holds && access("release", F_OK) != 0) usleep(10'000);
  if (holds) call("hkc_release");
  traffic.join();
}

// Each rank opens it when those before it have written, and so finds it at another size.
void start_a_log_late() {
  say("ready");
  await("append");
  for (int turn = 0; turn < size_of(); ++turn) {
    if (turn == rank_in()) {
      const int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
      CHECK(dprintf(log, "rank %d\n", turn) > 0 && close(log) == 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  say("appended");
  await();
}

// Each rank appends its letter to one file, and at the end there must be as many as it wrote.
void share_a_log() {
  const int log = open("log", O_RDWR | O_CREAT | O_APPEND, 0600);
  const char letter = static_cast<char>('a' + rank_in());
  MPI_Barrier(MPI_COMM_WORLD);
  long written = 0;
  for (; !told_to(); usleep(100)) {
    written += write(log, &letter, 1);
    if (written % 200 == 0) say("ready");
  }
  char found = 0;
  for (off_t at = 0; pread(log, &found, 1, at) == 1; ++at) written -= found == letter;
  CHECK(written == 0);
}

// All but rank 0 wait in MPI_Finalize.
void idle() {
  MPI_Barrier(MPI_COMM_WORLD);
  say("ready");
  if (rank_in() == 0) await();
}

}  // namespace
}  // namespace subject

int main(int argc, char** argv) {
  using namespace subject;
  const std::string_view name = argc > 1 ? argv[1] : "";
  const uint64_t seed = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, name == "threads" || name == "hold" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  if (name == "tour") tour();
  if (name == "random") random_traffic(seed, MPI_COMM_WORLD, true);
  if (name == "threads") with_threads(seed);
  if (name == "hold") with_a_hold(seed);
  if (name == "files") keep_files_open();
  if (name == "log") share_a_log();
  if (name == "late-log") start_a_log_late();
  if (name == "idle") idle();
  if (name == "abort") rank_in() == 1 ? MPI_Abort(MPI_COMM_WORLD, 7) : MPI_Barrier(MPI_COMM_WORLD);
  if (name == "bad-rank") MPI_Send(nullptr, 0, MPI_INT, size_of(), 0, MPI_COMM_WORLD);
  const bool speaks = rank_in() == 0;
  MPI_Finalize();
  if (speaks) std::puts("done");
}
