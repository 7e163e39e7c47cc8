// Has the note of a Go program, and makes its system calls through a function with the code of Go's.
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

__asm__(
    ".pushsection .note.go.buildid, \"a\", @note\n"
    ".balign 4\n"
    ".long 4, 4, 4\n"
    ".ascii \"Go\\0\\0test\"\n"
    ".popsection\n"
    ".pushsection .text\n"
    "go_syscall:\n"
    "mov %rsi, %r10; mov %rdi, %rdx; mov %rcx, %rsi; mov %rbx, %rdi\n"
    "syscall\n"
    "cmp $-4095, %rax; jae 1f; xor %ecx, %ecx; ret\n"
    "1: neg %rax; mov %rax, %rcx; mov $-1, %rax; ret\n"
    ".popsection");

// Gives minus an error number. Like a goroutine, it has next to no stack: a return address fits, above a
// guard.
static long call(long number, long first, long second, long third) {
  static char* guard;
  if (guard == NULL) {
    guard = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, 4096, PROT_NONE);
  }
  char* top = guard + 4096 + 8;
  __asm__ volatile("mov %%rsp, %%r14; mov %%rsi, %%rsp; call go_syscall; mov %%r14, %%rsp"
                   : "+a"(number), "+b"(first), "+c"(second), "+D"(third), "+S"(top)
                   :
                   : "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "cc", "memory");
  return number == -1 ? -second : number;
}

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  puts("ready");
  while (getchar() != EOF) puts("alive");
  const long fd = call(SYS_open, (long)"counter", O_RDWR, 0);
  char digit = 0;
  call(SYS_read, fd, (long)&digit, 1);
  ++digit;
  call(SYS_lseek, fd, 0, SEEK_SET);
  call(SYS_write, fd, (long)&digit, 1);
  printf("%ld ", call(SYS_mkdir, (long)"made", 0700, 0));
  printf("%ld\n", call(SYS_mkdir, (long)"made", 0700, 0));
  return 0;
}
