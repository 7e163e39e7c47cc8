// Puts one request to the program behind a pid.
#pragma once

#include <functional>
#include <string>

#include "src/control/client.h"
#include "tools/hkc/commands.h"

namespace hkc::cli {

Option pid_operand();

// The pid may be the program's, its wrapper script's or hkc-restart's. A wrapper may have several programs
// under it; `show` gets each one's answer. Refusals go to stderr, after `refusal`. Returns the exit status.
int ask(const Arguments& arguments, control::Verb verb, const std::string& refusal,
        const std::function<void(const control::Endpoint&, const std::string&)>& show,
        std::string_view argument = {});

}  // namespace hkc::cli
