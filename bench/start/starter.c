// starter PROGRAM [NAME=VALUE]: for each line of input, starts the program as a shell does, waits for it, and
// prints the nanoseconds that this took.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char** argv) {
  if (argc > 2) putenv(argv[2]);
  while (getchar() != EOF) {
    const long start = now();
    const pid_t child = fork();
    if (child == 0) _exit(execl(argv[1], argv[1], NULL));
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) return 1;
    printf("%ld\n", now() - start);
    fflush(stdout);
  }
  return 0;
}
