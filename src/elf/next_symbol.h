// What dlsym(RTLD_NEXT, ...) finds, for places where that can't be called.
#pragma once

namespace hkc::elf {

// It takes no lock and no memory, so it may run in a signal handler, in a forked child, or before any
// constructor. It searches the objects that follow the caller's, up to the last library that the caller's
// needs, since those can't be unloaded. With no `version` it finds the default one. Null if there is none.
void* next_symbol(const char* name, const char* version = nullptr) noexcept;

}  // namespace hkc::elf
