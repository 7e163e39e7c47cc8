// Descriptor numbers that the app's open() and dup2() are unlikely to reach.
#pragma once

namespace hkc::sys {

// A close-on-exec copy of `fd` at such a number, or minus an error number.
int duplicate_high(int fd);

// The same in place of `fd`, which is closed; or `fd` itself, if that is negative or no number is free.
int move_high(int fd);

}  // namespace hkc::sys
