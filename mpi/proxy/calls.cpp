#include "mpi/proxy/calls.h"

#include <unistd.h>

#include <algorithm>

#include "mpi/proxy/common.h"

namespace hkc::mpi::proxy {
namespace {

MPI_Count bytes_moved(const MPI_Status& status) {
  MPI_Count bytes = 0;
  MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
  return std::max<MPI_Count>(bytes, 0);
}

int make_call(std::string_view called, Call& call) {
#include "generated/proxy.inc"
  return MPI_ERR_UNSUPPORTED_OPERATION;
}

}  // namespace

std::string serve_call(const std::string& bytes) {
  Call call(bytes);
  // The rank has the app's error handlers.
  for (MPI_Comm each : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(each, MPI_ERRORS_RETURN);
  const int code = make_call(call.take_text(), call);
  for (MPI_Comm each : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(each, MPI_ERRORS_ARE_FATAL);
  return BytesOut().put(code).bytes() + call.results();
}

Call::~Call() {
  for (MPI_Info& info : infos_) MPI_Info_free(&info);
  for (MPI_Datatype& type : types_) MPI_Type_free(&type);
  for (MPI_Comm& communicator : communicators_) MPI_Comm_free(&communicator);
}

const char* Call::take_text() { return texts_.emplace_back(in_.get_text()).c_str(); }

const char* Call::take_path() {
  if (chdir(take_text()) != 0) fail(os_error("the MPI proxy can't enter its rank's working directory"));
  return take_text();
}

MPI_Info Call::take_info() {
  MPI_Info& info = infos_.emplace_back();
  MPI_Info_create(&info);
  for (int left = take<int>(); left > 0; --left) {
    const char* key = take_text();
    MPI_Info_set(info, key, take_text());
  }
  return info;
}

MPI_Comm Call::take_communicator() {
  std::vector<int> members(take<int>());
  for (int& member : members) member = take<int>();
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, members.size(), members.data(), &group);
  MPI_Comm_create_group(MPI_COMM_WORLD, group, kFileTag, &communicators_.emplace_back());
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return communicators_.back();
}

MPI_Datatype Call::own(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return types_.emplace_back(type);
}

// A file in the native representation knows only bytes.
MPI_Datatype Call::take_type() {
  const auto lower_bound = take<MPI_Aint>();
  const auto extent = take<MPI_Aint>();
  std::vector<MPI_Aint> offsets;
  std::vector<int> lengths;
  while (const int length = take<int>()) {
    lengths.push_back(length);
    offsets.push_back(take<MPI_Aint>());
  }
  MPI_Datatype blocks = MPI_DATATYPE_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed(lengths.size(), lengths.data(), offsets.data(), MPI_BYTE, &blocks);
  MPI_Type_create_resized(own(blocks), lower_bound, extent, &type);
  return own(type);
}

// As many items as the app has, since a count of bytes might not fit an int.
Call::Data Call::describe(void* bytes) {
  Data data{bytes, take<int>(), MPI_DATATYPE_NULL};
  MPI_Type_contiguous(take<int>(), MPI_BYTE, &data.type);
  data.type = own(data.type);
  return data;
}

Call::Data Call::take_data() { return describe(const_cast<char*>(in_.get_text().data())); }

Call::Data Call::take_room() { return describe(texts_.emplace_back(take<uint64_t>(), '\0').data()); }

void Call::give_info(MPI_Info info) {
  int count = 0;
  MPI_Info_get_nkeys(infos_.emplace_back(info), &count);
  give(count);
  for (int index = 0; index < count; ++index) {
    char key[MPI_MAX_INFO_KEY + 1] = {};
    char value[MPI_MAX_INFO_VAL + 1] = {};
    int found = 0;
    MPI_Info_get_nthkey(info, index, key);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    give_text(key);
    give_text(value);
  }
}

void Call::give_status(const MPI_Status& status) { give(bytes_moved(status)); }

void Call::give_data(const Data& data, const MPI_Status& status) {
  give_text({static_cast<const char*>(data.bytes), static_cast<size_t>(bytes_moved(status))});
}

}  // namespace hkc::mpi::proxy
