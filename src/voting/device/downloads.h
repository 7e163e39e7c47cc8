// Copies from the device to the host, as the program's calls ask for them.
#pragma once

#include "src/voting/device/evidence.h"

namespace hkc::voting {

// `call`, of Kind::copy, has been made. If it goes to the host, `evidence` gets its data before the program
// can know that it has arrived. It fail()s on an error.
void follow_copy(const driver::Call& call, Evidence& evidence);

// Whether `call` may bring data to the host in a way that follow_copy() does not see.
bool may_download_unseen(const driver::Call& call, Evidence& evidence);

// With the calling thread's default stream spelled out. The call must have a stream.
CUstream stream_in(const driver::Call& call);
bool is_being_captured(CUstream stream);

}  // namespace hkc::voting
