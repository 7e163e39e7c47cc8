// starter PROGRAM [NAME=VALUE]: for each line of input, starts the program as a shell does, waits for it, and
// prints the microseconds that this took: by the clock, and of processor time.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

int main(int argc, char** argv) {
  if (argc > 2) putenv(argv[2]);
  while (getchar() != EOF) {
    const long start = now(CLOCK_MONOTONIC);
    const long own_start = now(CLOCK_THREAD_CPUTIME_ID);
    const pid_t child = fork();
    if (child == 0) _exit(execl(argv[1], argv[1], NULL));
    int status = 0;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) != child || status != 0) return 1;
    const long childs = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
                        usage.ru_stime.tv_usec;
    printf("%ld %ld\n", now(CLOCK_MONOTONIC) - start, now(CLOCK_THREAD_CPUTIME_ID) - own_start + childs);
    fflush(stdout);
  }
  return 0;
}
