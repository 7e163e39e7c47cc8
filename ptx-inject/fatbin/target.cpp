#include "ptx-inject/fatbin/target.h"

#include <charconv>

namespace hkc::ptx {

std::string Target::suffix() const {
  return std::to_string(sm) + (reach == Reach::exact ? "a" : reach == Reach::family ? "f" : "");
}

bool Target::cubin_runs_on(unsigned device_sm) const {
  return reach == Reach::exact ? sm == device_sm : sm <= device_sm && sm / 10 == device_sm / 10;
}

bool Target::ptx_runs_on(unsigned device_sm) const {
  return reach == Reach::portable ? sm <= device_sm : cubin_runs_on(device_sm);
}

std::optional<Target> target_named(std::string_view name) {
  for (const std::string_view prefix : {"sm_", "sm", "compute_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  Target target;
  if (name.ends_with('a') || name.ends_with('f')) {
    target.reach = name.back() == 'a' ? Target::Reach::exact : Target::Reach::family;
    name.remove_suffix(1);
  }
  std::string digits(name);
  if (digits.size() > 2 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, target.sm).ptr != end || target.sm < 10 || target.sm > 999) {
    return std::nullopt;
  }
  return target;
}

// Each release of CUDA has brought one, except that 12.6 has 12.5's and there was no 12.7.
Version newest_ptx_version(unsigned cuda_version) {
  const unsigned major = cuda_version / 1000;
  const unsigned minor = cuda_version % 1000 / 10;
  return {major - 4, major == 12 && minor >= 6 ? minor - 1 : minor};
}

}  // namespace hkc::ptx
