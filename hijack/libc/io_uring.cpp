// No checkpoint can save an io_uring. Runtimes that use one fall back on a kernel that has none, so this one
// seems to have none.
#include "hijack/libc/hook.h"
#include "src/host/claimed_signals.h"

namespace hkc::hijack {
namespace {

constexpr long kIoUringSetup = 425;

bool is_declined() { return host::job_settings().signal != 0 && host::job_settings().allows_io_uring == 0; }

long sets_up_ring(Call& call) { return is_declined() ? from_raw(-ENOSYS) : call(); }

// liburing may have been loaded for the caller alone, as for a module of Python's.
void* in_liburing(const char* name, const void* caller) {
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  Dl_info object{};
  void* handle = dladdr(caller, &object) == 0 ? nullptr : dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  void* found = handle == nullptr ? nullptr : dlsym(handle, name);
  if (handle != nullptr) dlclose(handle);
  Dl_info own{};
  const bool is_this_hook = found != nullptr && dladdr(found, &object) != 0 &&
                            dladdr(&kIoUringSetup, &own) != 0 && object.dli_fbase == own.dli_fbase;
  return is_this_hook ? nullptr : found;
}

}  // namespace

HKC_SYSTEM_CALL(io_uring_setup, kIoUringSetup, "", sets_up_ring)

// liburing makes the system call itself. Its functions return minus the error number.
#define HKC_LIBURING(name)                                                                  \
  HKC_EXPORT int name(long a, long b, long c, long d, long e) {                             \
    void* real = is_declined() ? nullptr : in_liburing(#name, __builtin_return_address(0)); \
    if (real != nullptr) return reinterpret_cast<decltype(&(name))>(real)(a, b, c, d, e);   \
    errno = ENOSYS;                                                                         \
    return -ENOSYS;                                                                         \
  }

HKC_LIBURING(io_uring_setup)
HKC_LIBURING(io_uring_queue_init)
HKC_LIBURING(io_uring_queue_init_params)
HKC_LIBURING(io_uring_queue_init_mem)

}  // namespace hkc::hijack
