/* Built with each sanitizer. It answers like a case of process_subject; with an argument, it then has a fault
 * that the sanitizer must still find. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int may_end;
static atomic_int raced;
static volatile int unguarded;

static void* allocate(void* is_faulty) {
  while (!may_end) {
    free(calloc(100, 1));
    usleep(100);
  }
  if (is_faulty) ++unguarded;
  atomic_store_explicit(&raced, 1, memory_order_relaxed);
  return NULL;
}

int main(int argc, char** argv) {
  volatile int* volatile numbers = calloc(10, sizeof(int));
  pthread_t thread;
  pthread_create(&thread, NULL, allocate, argv[1]);
  numbers[7] = 7;
  dprintf(STDOUT_FILENO, "ready\n");
  char letter = 0;
  const int is_right = read(STDIN_FILENO, &letter, 1) == 1 && numbers[7] == 7;
  may_end = 1;
  while (!atomic_load_explicit(&raced, memory_order_relaxed)) usleep(100);
  if (argc > 1) unguarded += numbers[8 + argc];
  pthread_join(thread, NULL);
  free((void*)numbers);
  puts(is_right ? "ok" : "wrong");
  return 0;
}
