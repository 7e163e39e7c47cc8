/* A helper that never loads libhkc. It says "static", and waits for a signal. */
#include <sys/syscall.h>

static void call(long number, long first, const void* second, long third) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
}

void _start(void) {
  call(SYS_write, 1, "static\n", 7);
  for (;;) call(SYS_pause, 0, 0, 0);
}
