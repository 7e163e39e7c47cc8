// Succeeds if dlsym finds no function of NVRTC or nvJitLink, neither of which is loaded.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
  const char* names[] = {"nvrtcGetCUBIN", "nvJitLinkCreate", "__nvJitLinkCreate_13_0"};
  int found = 0;
  for (unsigned i = 0; i < sizeof names / sizeof *names; ++i) {
    if (dlsym(RTLD_DEFAULT, names[i]) == NULL && dlerror() != NULL) continue;
    found = puts(names[i]) >= 0;
  }
  return found;
}
