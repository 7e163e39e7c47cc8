// A program that is linked to no compiler. With no argument, it succeeds if dlsym finds no function of one.
// Otherwise it loads that plugin, and has it compile.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

static int use_plugin(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (plugin == NULL) return puts(dlerror()) >= 0;
  int (*compile)(void**) = (int (*)(void**))dlsym(plugin, "compile");
  int (*destroy)(void**) = (int (*)(void**))dlsym(plugin, "destroy_by_tail_call");
  void* program = NULL;
  return compile(&program) != 0 || destroy(&program) != 0;
}

int main(int argc, char** argv) {
  if (argc > 1) return use_plugin(argv[1]);
  const char* names[] = {"nvrtcGetCUBIN", "nvJitLinkCreate", "__nvJitLinkCreate_13_0"};
  int found = 0;
  for (unsigned i = 0; i < sizeof names / sizeof *names; ++i) {
    if (dlsym(RTLD_DEFAULT, names[i]) == NULL && dlerror() != NULL) continue;
    found = puts(names[i]) >= 0;
  }
  return found;
}
