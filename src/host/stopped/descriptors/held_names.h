// The names that a directory stream has yet to return, where a restart could not give them back to the kernel
// (listings.h). Its descriptor then stands at the folder's end, and the hook on readdir() goes on from here.
//
// Nothing here allocates with malloc or sets errno. Each descriptor is used by one thread at a time, as its
// stream is.
#pragma once

#include <dirent.h>

#include <string_view>

namespace hkc::host::files {

// For the hooks. `fd` is the stream's descriptor.

// readdir() is about to be called.
void note_readdir(int fd) noexcept;
// For when it has found no more. Null if there are none here either. Names that have gone are passed over.
const dirent64* take_held_name(int fd) noexcept;
// The stream is about to be closed or moved.
void forget_stream(int fd) noexcept;

// While threads are stopped.

// False if the program lists the folder in a way that no hook sees, as nftw() does.
bool is_read_by_readdir(int fd) noexcept;
// `entries` are as getdents64 gives them. False if there is no memory for a copy.
bool hold_names(int fd, std::string_view entries) noexcept;

}  // namespace hkc::host::files
