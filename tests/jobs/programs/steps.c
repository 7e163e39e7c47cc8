/* A program for hkc.h and for jobs. Its state is in host, device and managed memory, which it advances in
 * steps. It does what each argument says, or with none each line of its input, and answers "<command>:
 * <number>". It uses the driver alone, so that a C compiler builds it in a moment. */
#include <cuda.h>
#include <hkc.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kWords = 64 };

/* Each thread takes its word through `trips` steps of a linear congruential generator. */
static const char kPtx[] =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry advance(.param .u64 words, .param .u32 trips) {\n"
    "  .reg .b32 %r<4>; .reg .b64 %d<3>; .reg .pred %p;\n"
    "  ld.param.u64 %d0, [words]; ld.param.u32 %r0, [trips];\n"
    "  cvta.to.global.u64 %d0, %d0;\n"
    "  mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x; mad.lo.u32 %r1, %r2, 32, %r1;\n"
    "  mul.wide.u32 %d1, %r1, 4; add.u64 %d2, %d0, %d1; ld.global.u32 %r3, [%d2];\n"
    "again:\n"
    "  mad.lo.u32 %r3, %r3, 1664525, %r1; add.u32 %r3, %r3, 1013904223;\n"
    "  sub.u32 %r0, %r0, 1; setp.ne.u32 %p, %r0, 0; @%p bra again;\n"
    "  st.global.u32 [%d2], %r3;\n"
    "  ret;\n"
    "}\n";

static struct {
  long step;
  uint32_t sum;
} host;
static CUdeviceptr device, managed;
static CUfunction advance;
static CUstream stream;
static FILE* output;
static long nap_ms;
static int doomed;

static void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  printf("CUDA error %d\n", result);
  exit(1);
}

static long start_cuda(void) {
  CUcontext context;
  CUmodule module;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, kPtx));
  check(cuModuleGetFunction(&advance, module, "advance"));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuMemAlloc(&device, kWords * 4));
  check(cuMemsetD32Async(device, 1, kWords, stream));
  return 0;
}

static long add_managed(void) {
  check(cuMemAllocManaged(&managed, kWords * 4, CU_MEM_ATTACH_GLOBAL));
  check(cuMemsetD32Async(managed, 2, kWords, stream));
  return 0;
}

static long protect_all(void) {
  return hkc_protect("host", &host, sizeof host) |
         (device ? hkc_protect("device", (void*)device, kWords * 4) : 0) |
         (managed ? hkc_protect("managed", (void*)managed, kWords * 4) : 0) | hkc_protect("empty", NULL, 0);
}

/* Leaves its kernels running. */
static long launch(void) {
  unsigned trips = 2000;
  CUdeviceptr buffers[] = {device, managed};
  for (int i = 0; i < 2 && buffers[i]; ++i) {
    void* arguments[] = {&buffers[i], &trips};
    check(cuLaunchKernel(advance, kWords / 32, 1, 1, 32, 1, 1, 0, stream, arguments, NULL));
  }
  return ++host.step;
}

static long sum(void) {
  uint32_t all = host.sum + host.step;
  CUdeviceptr buffers[] = {device, managed};
  for (int i = 0; i < 2 && buffers[i]; ++i) {
    uint32_t words[kWords];
    check(cuStreamSynchronize(stream));
    check(cuMemcpyDtoH(words, buffers[i], sizeof words));
    for (int word = 0; word < kWords; ++word) all = all * 31 + words[word];
  }
  return all;
}

static long step(void) {
  launch();
  host.sum = sum();
  if (output && (fprintf(output, "%ld %u\n", host.step, host.sum) < 0 || fflush(output) != 0)) exit(1);
  return host.step;
}

/* Ends once the file exists, which lets a test decide how long the job is. */
static long steps_until_file(const char* path) {
  while (access(path, F_OK) != 0) {
    step();
    usleep(nap_ms * 1000);
  }
  return 0;
}

static long steps_up_to(long last) {
  while (host.step < last) step();
  return host.step;
}

/* True for the one process that makes this folder. It goes round libc, or a restart would undo it. */
static int is_first(const char* path) {
  long result = SYS_mkdir;
  __asm__ volatile("syscall" : "+a"(result) : "D"(path), "S"(0700L) : "rcx", "r11", "memory");
  return result == 0;
}

static long append_step(const char* path) {
  FILE* log = fopen(path, "a");
  return log == NULL || fprintf(log, "%ld\n", step()) < 0 || fclose(log) != 0;
}

/* Adds up to `bytes` of standard input to the sum, and returns how many there were. */
static long read_input(long bytes) {
  static unsigned char buffer[10000];
  long done = 0;
  for (long got = 1; done < bytes && got > 0; done += got) {
    got = read(STDIN_FILENO, buffer, bytes - done < (long)sizeof buffer ? bytes - done : (long)sizeof buffer);
    for (long i = 0; i < got; ++i) host.sum = host.sum * 31 + buffer[i];
  }
  return done;
}

/* Only the device buffer, of another size. */
static long protect_bytes(long bytes) { return hkc_protect("device", (void*)device, bytes); }

static long await_due(void) {
  while (hkc_snapshot_due() == 0) usleep(1000);
  return 1;
}

static long perform(const char* command) {
  const char* value = strchr(command, '=') ? strchr(command, '=') + 1 : "";
  const long number = strtol(value, NULL, 10);
#define ON(name, result) \
  if (strcspn(command, "=") == strlen(name) && strncmp(command, name, strlen(name)) == 0) return (result)
  ON("cuda", start_cuda());
  ON("managed", add_managed());
  ON("launch", launch());
  ON("step", step());
  ON("sum", sum());
  ON("to", steps_up_to(number));
  ON("until", steps_until_file(value));
  ON("output", (output = fopen(value, "w")) == NULL);
  ON("append", append_step(value));
  ON("read", read_input(number));
  ON("free", cuMemFree(device));
  ON("die-once", is_first(value) ? raise(SIGKILL) : 0);
  ON("crash", raise(SIGKILL));
  ON("doom-once", doomed = is_first(value));
  ON("meet-doom", doomed ? raise(SIGKILL) : 0);
  ON("nap", nap_ms = number);
  ON("exit", (exit((int)number), 0));
  ON("pid", getpid());
  ON("checkpoint", hkc_checkpoint());
  ON("request", hkc_request_checkpoint());
  ON("hold", hkc_hold());
  ON("release", hkc_release());
  ON("restarted", hkc_restarted());
  ON("protect", protect_all());
  ON("protect-bytes", protect_bytes(number));
  ON("protect-as", hkc_protect(value, &host, sizeof host));
  ON("unprotect", hkc_unprotect(value));
  ON("due", hkc_snapshot_due());
  ON("await-due", await_due());
  ON("snapshot", hkc_snapshot());
  ON("recover", hkc_recover());
  ON("discard", hkc_discard());
  abort();
}

static void answer(const char* command) {
  const long result = perform(command);
  dprintf(STDOUT_FILENO, "%s: %ld%s%s\n", command, result, result == HKC_ERROR ? " " : "",
          result == HKC_ERROR ? hkc_error() : "");
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    /* It starts again, with the arguments that are left. */
    if (strcmp(argv[i], "exec") == 0) execv(argv[i] = argv[0], argv + i);
    answer(argv[i]);
  }
  /* Unbuffered, so that no input is kept in an image. */
  setvbuf(stdin, NULL, _IONBF, 0);
  for (char line[256]; argc == 1 && fgets(line, sizeof line, stdin);) {
    line[strcspn(line, "\n")] = 0;
    answer(line);
  }
  return 0;
}
