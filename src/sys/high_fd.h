// Descriptor numbers that the app's open() and dup2() are unlikely to reach.
#pragma once

namespace hkc::sys {

// A close-on-exec copy of `fd` at such a number, or minus an error number.
int duplicate_high(int fd);

// The same in place of `fd`, which is closed; or `fd` itself, if that is negative or no number is free.
int move_high(int fd);

// What a thread of hkc has open for a while is in every child that the app forks meanwhile, and would be
// saved as that child's. So it is tagged, and the child closes what has the tag, unless `stays`. Returns
// `fd`.
int tag_as_passing(int fd);
// The tag is shared by all copies of a descriptor. So a copy of one of the app's is noted by its number.
int duplicate_as_passing(int fd);
void close_duplicate(int fd);
void close_passing(bool (*stays)(int fd));

// Whether hkc has ever had a descriptor at this number.
bool was_given_out(int fd);
// Whether `fd` is passing in either way, or is closed.
bool is_passing_or_closed(int fd);

}  // namespace hkc::sys
