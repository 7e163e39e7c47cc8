// Forks once its input has ended. Its malloc stands for one whose lock another thread held at the fork.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

void* __libc_malloc(size_t size);

static pid_t parent;

__attribute__((visibility("default"))) void* malloc(size_t size) {
  if (parent != 0 && getpid() != parent) _exit(1);
  return __libc_malloc(size);
}

int main(void) {
  puts("ready");
  fflush(stdout);
  getchar();
  parent = getpid();
  if (fork() == 0) _exit(0);
  int status = 0;
  return wait(&status) < 0 || status != 0;
}
