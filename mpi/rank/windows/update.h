// What an accumulating call does to a window's memory. The caller makes it atomic.
#pragma once

#include "mpi/rank/data/operation.h"

namespace hkc::mpi {

// `operand` is on the host, and holds the predefined type that `place` is made of; for `replace`, bytes. It
// may be shorter than `place`. For `swap_if_equal` it holds the new bytes, and then the expected ones.
void update_window(Operation::Which which, const Buffer& operand, const Buffer& place);

}  // namespace hkc::mpi
