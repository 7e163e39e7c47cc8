// A connection that the job closed before its last checkpoint still holds the listener's port for a minute.
#include <netinet/in.h>

#include "hijack/libc/hook.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::hijack {
namespace {

long listens(Call& call) {
  const int before = errno;
  const bool is_tcp = call.is_apps() && host::files::int_option(call.fd(), SO_PROTOCOL) == IPPROTO_TCP;
  errno = before;
  const long result = call();
  if (is_tcp && static_cast<int>(result) == 0) host::files::allow_address_reuse(call.fd());
  return result;
}

}  // namespace

HKC_WRAPPER(listen, "f", listens)

}  // namespace hkc::hijack
