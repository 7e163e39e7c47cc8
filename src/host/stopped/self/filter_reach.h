// Whether hkc can work under a seccomp filter.
#pragma once

#include <linux/filter.h>

#include <span>

namespace hkc::host {

// False unless the filter is sure to allow, or merely fail, each system call that hkc may make, whatever its
// arguments.
bool spares_hkc(std::span<const sock_filter> program);

}  // namespace hkc::host
