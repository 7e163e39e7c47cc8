// The commands of `hkc`, each in the file of its name.
#pragma once

#include "tools/cli/command.h"

namespace hkc::cli {

Command run_command();
Command checkpoint_command();
Command suspend_command();
Command resume_command();
Command status_command();
Command inspect_command();
Command verify_command();
Command list_command();
Command clean_command();
Command flatten_command();
Command flush_command();
Command plan_command();
Command doctor_command();
Command audit_command();

}  // namespace hkc::cli
