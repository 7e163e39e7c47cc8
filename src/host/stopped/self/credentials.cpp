#include "src/host/stopped/self/credentials.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#include <array>
#include <bit>
#include <cerrno>

#include "src/host/stopped/common/refusal.h"
#include "src/host/stopped/self/outset.h"
#include "src/sys/text.h"

namespace hkc::host {
namespace {

void must_restore(long result) {
  if (result < 0)
    abandon_restart("take the user, groups and capabilities that the program had chosen", result);
}

uint64_t capabilities_in(std::string_view status, std::string_view key) {
  return sys::number_after(status, key, 16);
}

// Real, effective, saved, and for files.
std::array<uint64_t, 4> ids_in(std::string_view status, std::string_view key) {
  std::string_view field = status_field(status, key);
  std::array<uint64_t, 4> ids{};
  for (uint64_t& id : ids) id = sys::take_number(field);
  return ids;
}

void set_capabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable) {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  const auto half = [&](unsigned shift) {
    return __user_cap_data_struct{static_cast<uint32_t>(effective >> shift),
                                  static_cast<uint32_t>(permitted >> shift),
                                  static_cast<uint32_t>(inheritable >> shift)};
  };
  const std::array data{half(0), half(32)};
  must_restore(sys::call(SYS_capset, &header, data.data()));
}

void set_groups(std::string_view list) {
  sys::MappedVector<gid_t> groups;
  while (list.find_first_not_of(" \t") != std::string_view::npos) groups.push_back(sys::take_number(list));
  must_restore(groups.failed() ? -ENOMEM : sys::call(SYS_setgroups, groups.size(), groups.data()));
}

template <class Visit>
void for_each_capability(uint64_t set, const Visit& visit) {
  for (; set != 0; set &= set - 1) visit(std::countr_zero(set));
}

}  // namespace

void SavedCredentials::capture() {
  if (outset().credentials == 0) return;
  read_own_status(status_);
  if (present_credentials(status_.bytes()) == outset().credentials) status_.clear();
  secure_bits_ = sys::call(SYS_prctl, PR_GET_SECUREBITS);
}

// The capabilities are kept until all that needs them is done.
void SavedCredentials::restore() const {
  if (status_.empty()) return;
  sys::MappedVector<char> own_status;
  read_own_status(own_status);
  const std::string_view now = own_status.bytes();
  const std::string_view then = status_.bytes();
  const uint64_t permitted = capabilities_in(now, "\nCapPrm:");
  const uint64_t inheritable = capabilities_in(then, "\nCapInh:") & permitted;
  int death_signal = 0;
  sys::call(SYS_prctl, PR_GET_PDEATHSIG, &death_signal);

  set_capabilities(permitted, permitted, inheritable);
  if (permitted != 0) {
    for_each_capability(capabilities_in(now, "\nCapBnd:") & ~capabilities_in(then, "\nCapBnd:"),
                        [](int each) { must_restore(sys::call(SYS_prctl, PR_CAPBSET_DROP, each)); });
  }
  if (status_field(now, "\nGroups:") != status_field(then, "\nGroups:"))
    set_groups(status_field(then, "\nGroups:"));
  const auto groups = ids_in(then, "\nGid:");
  const auto users = ids_in(then, "\nUid:");
  must_restore(sys::call(SYS_setresgid, groups[0], groups[1], groups[2]));
  sys::call(SYS_setfsgid, groups[3]);
  sys::call(SYS_prctl, PR_SET_KEEPCAPS, 1);
  must_restore(sys::call(SYS_setresuid, users[0], users[1], users[2]));
  set_capabilities(permitted, permitted, inheritable);
  sys::call(SYS_setfsuid, users[3]);
  for_each_capability(capabilities_in(then, "\nCapAmb:") & permitted, [](int each) {
    must_restore(sys::call(SYS_prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, each));
  });
  sys::call(SYS_prctl, PR_SET_KEEPCAPS, (secure_bits_ & SECBIT_KEEP_CAPS) != 0);
  if (secure_bits_ > 0 && secure_bits_ != SECBIT_KEEP_CAPS)
    must_restore(sys::call(SYS_prctl, PR_SET_SECUREBITS, secure_bits_));
  set_capabilities(capabilities_in(then, "\nCapEff:") & permitted,
                   capabilities_in(then, "\nCapPrm:") & permitted, inheritable);
  // A change of user clears it.
  sys::call(SYS_prctl, PR_SET_PDEATHSIG, death_signal);
}

}  // namespace hkc::host
