// The calls on files that need more than forwarding.
#include <set>

#include "mpi/rank/entry.h"
#include "mpi/rank/messages/forwarded.h"
#include "mpi/rank/messages/transport.h"
#include "src/group/vote.h"

namespace hkc::mpi {
namespace {

void note_open(const std::string& name, bool open) {
  static auto& names = *new std::multiset<std::string>;
  open ? static_cast<void>(names.insert(name)) : static_cast<void>(names.erase(names.find(name)));
  ranks::Obstacle& obstacle = transport->conduit().wire().obstacle;
  if (!names.empty()) group::copy_text(obstacle.file, *names.begin());
  obstacle.present = !names.empty();
}

// A copy, since the app must free it.
MPI_Datatype share_view_type(Datatype& type) {
  MPI_Datatype given = static_cast<MPI_Datatype>(type.handle);
  if (!type.predefined()) api::Type_dup(given, &given);
  return given;
}

}  // namespace

void api::File_open(MPI_Comm comm, const char* name, int mode, MPI_Info info, MPI_File* made) {
  Communicator& parent = intracommunicator(comm);
  require(name != nullptr, MPI_ERR_BAD_FILE, "the name is null");
  *made = MPI_FILE_NULL;
  const Ref<File> file = new File;
  file->name = name;
  file->communicator = parent.make_child(parent.next_context(), parent.local);
  file->errhandler = default_file_errhandler();
  file->element = file->view = &object(MPI_BYTE);
  note_open(file->name, true);
  try {
    meet_at(static_cast<MPI_File>(file->handle));
    forwarded::File_open(comm, name, mode, info, &file->proxys);
  } catch (const Fault&) {
    note_open(file->name, false);
    throw;
  }
  *made = share(*file);
}

void api::File_close(MPI_File* handle) {
  File& file = object(*handle);
  meet_at(*handle);
  forwarded::File_close(&file.proxys);
  note_open(file.name, false);
  unshare(file);
  *handle = MPI_FILE_NULL;
}

void api::File_set_view(MPI_File handle, MPI_Offset displacement, MPI_Datatype element, MPI_Datatype view,
                        const char* representation, MPI_Info info) {
  require(representation != nullptr && strcasecmp(representation, "external32") != 0,
          MPI_ERR_UNSUPPORTED_DATAREP, "hkc does not support the representation external32");
  forwarded::File_set_view(handle, displacement, element, view, representation, info);
  File& file = object(handle);
  file.displacement = displacement;
  if (displacement == MPI_DISPLACEMENT_CURRENT) File_get_byte_offset(handle, 0, &file.displacement);
  file.element = &object(element);
  file.view = &object(view);
}

void api::File_get_view(MPI_File handle, MPI_Offset* displacement, MPI_Datatype* element, MPI_Datatype* view,
                        char* representation) {
  const File& file = object(handle);
  *displacement = file.displacement;
  *element = share_view_type(*file.element);
  *view = share_view_type(*file.view);
  give_text("native", MPI_MAX_DATAREP_STRING, representation);
}

void api::File_get_group(MPI_File file, MPI_Group* group) {
  *group = share_group(object(file).communicator->local);
}

void api::File_get_type_extent(MPI_File file, MPI_Datatype type, MPI_Aint* extent) {
  static_cast<void>(object(file));
  *extent = object(type).layout.extent();
}

}  // namespace hkc::mpi
