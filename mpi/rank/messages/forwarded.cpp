#include "mpi/rank/messages/forwarded.h"

#include "mpi/rank/messages/transport.h"

namespace hkc::mpi {

void Forwarded::make() {
  static_cast<void>(object(MPI_COMM_WORLD));
  out_.put(CallEnding{});
  answer_ = transport->call_proxy(out_.bytes());
  in_ = BytesIn(answer_);
  if (const int code = in_.get<int>()) fault(code, "Open MPI reports an error");
}

void Forwarded::get_text(char* text) {
  const std::string_view given = in_.get_text();
  give_text(given, given.size() + 1, text);
}

}  // namespace hkc::mpi
