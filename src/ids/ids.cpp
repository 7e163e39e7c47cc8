#include "src/ids/ids.h"

namespace hkc::ids {

pid_t as_seen(pid_t real) { return real; }

}  // namespace hkc::ids
