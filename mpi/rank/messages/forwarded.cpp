#include "mpi/rank/messages/forwarded.h"

#include "mpi/rank/messages/transport.h"

namespace hkc::mpi {

namespace {

thread_local const Communicator* met_on = nullptr;

}  // namespace

void meet_at(MPI_File file) {
  api::Barrier(static_cast<MPI_Comm>(object(file).communicator->handle));
  met_on = object(file).communicator.get();
}

void Forwarded::put_text(const char* text) {
  require(text != nullptr, MPI_ERR_ARG, "a string is null");
  out_.put_text(text);
}

void Forwarded::put_path(const char* path) {
  char directory[PATH_MAX];
  put_text(path != nullptr && path[0] == '/' ? "/" : getcwd(directory, sizeof directory));
  put_text(path);
}

void Forwarded::put_info(MPI_Info info) {
  if (info == MPI_INFO_NULL) return put(0);
  put(static_cast<int>(object(info).entries.size()));
  for (const auto& [key, value] : object(info).entries) out_.put_text(key).put_text(value);
}

void Forwarded::put_communicator(MPI_Comm communicator) {
  put(object(communicator).size());
  for (const int member : *object(communicator).local) put(member);
}

void Forwarded::put_type(MPI_Datatype type) {
  constexpr size_t kLongestBlock = 1 << 30;
  const Layout& layout = object(type).layout;
  out_.put(layout.lower).put(layout.extent());
  for (const Run& run : layout.runs) {
    for (size_t block = 0; block < run.repeat; ++block) {
      for (size_t done = 0; done < run.bytes; done += kLongestBlock) {
        put(static_cast<int>(std::min(run.bytes - done, kLongestBlock)));
        out_.put<MPI_Aint>(run.offset + block * run.stride + done);
      }
    }
  }
  put(0);
}

void Forwarded::put_shape() {
  const size_t size = buffer_.type->layout.size;
  require(size <= INT_MAX, MPI_ERR_TYPE, "hkc can't pass a datatype of over 2 GiB to MPI-IO");
  put(size == 0 ? 0 : static_cast<int>(buffer_.count));
  put(std::max(static_cast<int>(size), 1));
}

void Forwarded::put_data(const void* address, int count, MPI_Datatype type) {
  buffer_ = Buffer::of(address, count, type);
  buffer_.pack(out_.put_room(buffer_.bytes()));
  put_shape();
}

void Forwarded::put_room(void* address, int count, MPI_Datatype type) {
  buffer_ = Buffer::of(address, count, type);
  out_.put(uint64_t{buffer_.bytes()});
  put_shape();
}

void Forwarded::make() {
  static_cast<void>(object(MPI_COMM_WORLD));
  const Communicator* on = std::exchange(met_on, nullptr);
  for (int member = 0; on != nullptr && member < on->size(); ++member) put(on->team().at(member));
  out_.put(on != nullptr ? CallEnding{on->context, on->size(), on->rank} : CallEnding{});
  answer_ = transport->call_proxy(out_.bytes());
  in_ = BytesIn(answer_);
  if (const int code = in_.get<int>()) fault(code, "Open MPI reports an error");
}

void Forwarded::get_text(char* text) {
  const std::string_view given = in_.get_text();
  give_text(given, given.size() + 1, text);
}

void Forwarded::get_info(MPI_Info* info) {
  Info::Entries entries(in_.get<int>());
  for (auto& [key, value] : entries) {
    key = in_.get_text();
    value = in_.get_text();
  }
  *info = share(*new Info(std::move(entries)));
}

void Forwarded::get_status(MPI_Status* status) {
  MPI_Status given = kEmptyStatus;
  given._ucount = in_.get<MPI_Count>();
  report_status(given, status);
}

void Forwarded::get_data() {
  const std::string_view bytes = in_.get_text();
  buffer_.unpack(bytes.data(), bytes.size());
}

}  // namespace hkc::mpi
