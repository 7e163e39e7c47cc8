// Nothing calls these functions. The check covers every function of a stopped library.
#include <cstdlib>
#include <cstring>

#include "tests/stopped/project/ordinary/ordinary.h"

#if defined(HARMLESS)
int subject(const char* text) { return doubled(std::strlen(text)); }
#elif defined(THROWS)
void subject() { throw 1; }
#elif defined(THROWS_THROUGH_ORDINARY_CODE)
int subject(int number) { return checked(number); }
#elif defined(THROWS_THROUGH_LIBSTDCXX)
#include <bits/functexcept.h>
void subject() { std::__throw_invalid_argument("as std::stoi does"); }
#elif defined(MALLOCS)
void* subject() { return std::malloc(1); }
#elif defined(MALLOCS_THROUGH_ORDINARY_CODE)
void* subject() { return allocated(); }
#elif defined(MALLOCS_THROUGH_LIBC)
char* subject(const char* text) { return strdup(text); }
#elif defined(NEWS) || defined(NEWS_WITHOUT_SCRATCH_HEAP)
int* subject() { return new int; }
#elif defined(HOOKS)
#include "src/host/stopped/hooks.h"
struct Hooks final : hkc::host::StoppedHooks {
  Hooks();
  bool meet_group() noexcept override { return true; }
  void image_flushed(hkc::host::FlushedImage&) noexcept override {}
};
Hooks::Hooks() = default;
#endif
