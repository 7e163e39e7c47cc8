// Looks up an entry point that hkc doesn't know, and calls it in vain. It succeeds at the first line of
// input.
#include <dlfcn.h>
#include <stdio.h>

typedef int (*Future)(int, int, int, int, int, int, int, int, double);

int main(void) {
  const Future future = (Future)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuFromTheFuture");
  printf("failed with %d\n", future(1, 2, 3, 4, 5, 6, 7, 8, 1.0));
  fflush(stdout);
  getchar();
  printf("result %d\n", future(1, 2, 3, 4, 5, 6, 7, 8, 0.5));
  fflush(stdout);
  getchar();
  return 0;
}
