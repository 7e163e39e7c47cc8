// Go finds the vDSO's clock by itself, so a restart may have to lead it to the hook.
#include <dlfcn.h>

#include <ctime>

#include "src/host/stopped/self/go_runtime.h"

namespace hkc::hijack {
namespace {

[[gnu::constructor(101)]] void find_gos_clock() {
  if (!host::is_go_program()) return;
  if (void* vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD))
    host::note_go_clock(dlsym(vdso, "__vdso_clock_gettime"), reinterpret_cast<void*>(clock_gettime));
  dlerror();
}

}  // namespace
}  // namespace hkc::hijack
