#include "tools/hkc/reports_json.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "src/base/settings/settings.h"
#include "src/base/version.h"

namespace hkc::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string as_text(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace); }

}  // namespace

std::string findings_as_json(const std::vector<doctor::Finding>& findings, bool ready) {
  utsname system{};
  uname(&system);
  Json checks = Json::array();
  for (const doctor::Finding& finding : findings) {
    checks.push_back({{"name", finding.name},
                      {"result", word_for(finding.verdict)},
                      {"needed", finding.needed},
                      {"detail", finding.detail},
                      {"advice", finding.advice},
                      {"log", finding.log}});
  }
  return as_text({{"ok", ready},
                  {"hkc_version", version()},
                  {"linux", system.release},
                  {"glibc", gnu_get_libc_version()},
                  {"root", geteuid() == 0},
                  {"settings", setting_variables()},
                  {"checks", checks}});
}

std::string audit_as_json(const audit::Report& report) {
  const auto if_timed = [&](const Json& value) { return report.timed ? value : Json(); };
  const auto ms = [&](uint64_t ns) { return if_timed(static_cast<double>(ns) / 1e6); };
  Json kernels = Json::array();
  for (const audit::KernelReport& kernel : report.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"freeze", kernel.freeze},
                       {"reason", kernel.reason},
                       {"launches", kernel.launches},
                       {"unseen_launches", if_timed(kernel.unseen)},
                       {"total_ms", ms(kernel.total_ns)},
                       {"longest_ms", ms(kernel.longest_ns)},
                       {"wait_ms", ms(kernel.wait_ns)}});
  }
  const audit::KernelReport* worst = report.worst();
  return as_text({{"processes", report.processes},
                  {"kernels", kernels},
                  {"worst_wait_ms", ms(worst != nullptr ? worst->wait_ns : 0)},
                  {"unseen", if_timed({{"launches", report.unseen_launches()},
                                       {"allocations", report.unseen_allocations},
                                       {"bytes", report.unseen_bytes}})},
                  {"incomplete", report.gaps}});
}

}  // namespace hkc::cli
