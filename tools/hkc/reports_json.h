// The JSON of `hkc doctor` and `hkc audit`, together because its library is slow to compile.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "src/audit/report.h"
#include "tools/hkc/doctor/checks.h"

namespace hkc::cli {

std::string findings_as_json(const std::vector<doctor::Finding>& findings, bool ready);
std::string audit_as_json(const audit::Report& report);
// The watts for "work" and "checkpoint", as far as that report has them. fail()s if it has neither.
std::map<std::string, double> power_in_audit(const std::string& path);

// With its quotes.
std::string json_string(std::string_view text);

}  // namespace hkc::cli
