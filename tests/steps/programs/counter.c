// steps_counter NAME COUNT [STATUS]: an MPI program whose output and files show any lost or repeated round.
//
// It makes COUNT rounds. Rank 0 first reads a number from standard input if READS is set, and prints a line
// in each round; every rank appends to NAME.RANK. If the folder GATES is set, it makes NAME.reached there
// after half the rounds, and waits for NAME.go. NAP is the microseconds between rounds. Rank 1 aborts with
// STATUS.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void pass_gate(const char* name) {
  const char* folder = getenv("GATES");
  char path[4096];
  if (folder == NULL) return;
  snprintf(path, sizeof path, "%s/%s.reached", folder, name);
  close(open(path, O_WRONLY | O_CREAT, 0600));
  snprintf(path, sizeof path, "%s/%s.go", folder, name);
  while (access(path, F_OK) != 0) usleep(10000);
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char* name = argv[1];
  const long count = strtol(argv[2], NULL, 10);
  const char* nap = getenv("NAP");
  char path[256];
  snprintf(path, sizeof path, "%s.%d", name, rank);
  const int log = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  unsigned long value = rank + 1;
  char line[64];
  if (rank == 0 && getenv("READS") != NULL && fgets(line, sizeof line, stdin) != NULL)
    value = strtoul(line, NULL, 10);

  for (long round = 0; round < count; ++round) {
    if (round == count / 2 && rank == 0) pass_gate(name);
    unsigned long sum = 0;
    MPI_Allreduce(&value, &sum, 1, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
    value = sum * 6364136223846793005UL + rank;
    if (rank == 0) printf("%s %ld %lu\n", name, round, sum);
    dprintf(log, "%lu\n", value);
    if (nap != NULL) usleep(strtol(nap, NULL, 10));
  }
  if (rank == 0 && getenv("READS") != NULL && fgets(line, sizeof line, stdin) != NULL)
    printf("last input %s", line);
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  if (argc > 3 && rank == 1) MPI_Abort(MPI_COMM_WORLD, (int)strtol(argv[3], NULL, 10));
  // Open MPI 4.1's mpirun may hang if one rank aborts while another finalizes.
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
