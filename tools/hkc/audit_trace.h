// An audit's timeline, in the Trace Event format.
#pragma once

#include "src/audit/report.h"

namespace hkc::cli {

// fail()s if it can't write.
void write_trace(int fd, const audit::Report& report);

}  // namespace hkc::cli
