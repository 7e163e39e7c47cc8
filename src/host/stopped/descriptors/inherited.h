// What the launcher passed in.
#pragma once

#include <sys/stat.h>

#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

// Call once, before main: notes what the launcher passed in, to tell it from what the app opens.
void note_inherited() noexcept;

// Whether descriptor `fd` led to this inode when the process started.
bool was_inherited_as(int fd, const struct stat& status);
bool is_inherited(const Probe& probe);
// Whether the environment names it as a line to the launcher (make's jobserver, PMI), not as the app's data.
bool is_launcher_channel(const Probe& probe);

// For a restarted process, where old inode numbers mean nothing: start afresh, then count `fd`, a restored
// descriptor, as inherited by `number`.
void forget_inherited() noexcept;
void inherit_as(int number, int fd) noexcept;
// For a stream that only other processes of the job have.
void inherit_as(int number, dev_t device, ino_t inode) noexcept;

// "descriptor 5 is `what`", with advice that suits where it came from.
Error refuse(const Probe& probe, std::string_view what, std::string advice = "close it before a checkpoint");

}  // namespace hkc::host::files
