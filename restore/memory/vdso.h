// The app's libc holds pointers into the vDSO of the kernel that it started on.
#pragma once

#include <span>

namespace hkc::restore {

// Turns each function of `old_code` into a jump to its namesake in `new_code`, which will lie at
// `new_address`. One that has none returns -ENOSYS.
void redirect_vdso(std::span<char> old_code, std::span<const char> new_code, unsigned long new_address);

}  // namespace hkc::restore
