// Opening files, and their sizes, views, hints and positions.
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include <random>

#include "mpi/rank/entry.h"
#include "mpi/rank/io/file.h"

namespace hkc::mpi {
namespace {

// A copy, since the app must free it.
MPI_Datatype share_view_type(Datatype& type) {
  MPI_Datatype given = static_cast<MPI_Datatype>(type.handle);
  if (!type.predefined()) api::Type_dup(given, &given);
  return given;
}

int access_flags(int mode) {
  const int access = mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
  if (access == MPI_MODE_RDONLY && (mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)) == 0) return O_RDONLY;
  if (access == MPI_MODE_RDWR && (mode & MPI_MODE_SEQUENTIAL) == 0) return O_RDWR;
  require(access == MPI_MODE_WRONLY, MPI_ERR_AMODE, "those modes do not go together");
  return O_WRONLY;
}

int creation_flags(int mode) {
  if ((mode & MPI_MODE_CREATE) == 0) return 0;
  return (mode & MPI_MODE_EXCL) != 0 ? O_CREAT | O_EXCL : O_CREAT;
}

void add_hints(File& file, MPI_Info info) {
  if (info == MPI_INFO_NULL) return;
  for (const auto& hint : object(info).entries) {
    std::erase_if(file.hints, [&](const auto& old) { return old.first == hint.first; });
    file.hints.push_back(hint);
  }
}

// Collective. Rank 0 does `step`, after what every rank did before, and before what any does next.
void on_first_rank(const File& file, const std::function<void()>& step) {
  api::Barrier(static_cast<MPI_Comm>(file.communicator->handle));
  file.together([&] {
    if (file.communicator->rank == 0) step();
  });
}

void change_size(MPI_File handle, MPI_Offset size, void (Descriptor::*change)(int64_t) const) {
  const File& file = object(handle);
  require(size >= 0, MPI_ERR_ARG, "the size is negative");
  require((file.mode & MPI_MODE_RDONLY) == 0, MPI_ERR_READ_ONLY, "the file is open only for reading");
  on_first_rank(file, [&] { (file.descriptor.*change)(size); });
}

int64_t position_sought(const File& file, int64_t current, MPI_Offset offset, int whence) {
  require(whence == MPI_SEEK_SET || whence == MPI_SEEK_CUR || whence == MPI_SEEK_END, MPI_ERR_ARG,
          "there is no such way to seek");
  const int64_t base = whence == MPI_SEEK_END   ? file.view.position_after(file.descriptor.size())
                       : whence == MPI_SEEK_CUR ? current
                                                : 0;
  const int64_t position = base + file.view.position_of(offset);
  require(position >= 0, MPI_ERR_ARG, "the position is negative");
  return position;
}

}  // namespace

void api::File_open(MPI_Comm comm, const char* name, int mode, MPI_Info info, MPI_File* made) {
  Communicator& parent = intracommunicator(comm);
  require(name != nullptr, MPI_ERR_BAD_FILE, "the name is null");
  *made = MPI_FILE_NULL;
  const int flags = access_flags(mode);
  const Ref<File> file = new File;
  file->mode = mode;
  file->communicator = parent.make_child(parent.next_context(), parent.local);
  file->errhandler = default_file_errhandler();
  add_hints(*file, info);

  struct {
    uint64_t token = 0;
    int64_t position = 0;
  } first;
  on_first_rank(*file, [&] {
    file->descriptor = Descriptor(name, flags | creation_flags(mode));
    std::random_device random;
    first.token = std::uniform_int_distribution<uint64_t>()(random);
    if ((mode & MPI_MODE_APPEND) != 0) first.position = file->descriptor.size();
  });
  Bcast(&first, sizeof first, MPI_BYTE, 0, static_cast<MPI_Comm>(file->communicator->handle));
  // With O_CREAT, a host does not trust its memory that there was no such file.
  file->together([&] {
    if (parent.rank != 0) file->descriptor = Descriptor(name, flags | (creation_flags(mode) & O_CREAT));
  });
  file->position = first.position;
  file->shared = SharedPosition(file->descriptor.path(), first.token, first.position);
  *made = share(*file);
}

void api::File_close(MPI_File* handle) {
  File& file = object(*handle);
  file.shared.discard(*file.communicator);
  file.together([&] { file.descriptor.close(); });
  if ((file.mode & MPI_MODE_DELETE_ON_CLOSE) != 0)
    on_first_rank(file, [&] { File_delete(file.descriptor.path().c_str(), MPI_INFO_NULL); });
  unshare(file);
  *handle = MPI_FILE_NULL;
}

void api::File_delete(const char* name, MPI_Info) {
  require(name != nullptr, MPI_ERR_BAD_FILE, "the name is null");
  if (unlink(name) != 0) file_fault(name);
}

void api::File_sync(MPI_File handle) {
  const File& file = object(handle);
  file.together([&] {
    if ((file.mode & MPI_MODE_RDONLY) == 0) file.descriptor.sync();
  });
}

void api::File_get_size(MPI_File file, MPI_Offset* size) { *size = object(file).descriptor.size(); }
void api::File_set_size(MPI_File file, MPI_Offset size) { change_size(file, size, &Descriptor::resize); }
void api::File_preallocate(MPI_File file, MPI_Offset size) {
  change_size(file, size, &Descriptor::preallocate);
}

void api::File_get_amode(MPI_File file, int* mode) { *mode = object(file).mode; }
void api::File_get_info(MPI_File file, MPI_Info* info) { *info = share(*new Info(object(file).hints)); }
void api::File_set_info(MPI_File file, MPI_Info info) { add_hints(object(file), info); }
void api::File_get_atomicity(MPI_File file, int* flag) { *flag = object(file).atomic; }

void api::File_set_atomicity(MPI_File handle, int flag) {
  File& file = object(handle);
  file.together([&] { file.atomic = flag != 0; });
}

void api::File_set_view(MPI_File handle, MPI_Offset displacement, MPI_Datatype element, MPI_Datatype tile,
                        const char* representation, MPI_Info info) {
  File& file = object(handle);
  const auto is = [&](const char* name) {
    return representation != nullptr && strcasecmp(representation, name) == 0;
  };
  require(is("native") || is("internal") || is(external32::kName), MPI_ERR_UNSUPPORTED_DATAREP,
          "there is no such representation");
  const int64_t current = file.shared.take_in_order(*file.communicator, 0);
  if (displacement == MPI_DISPLACEMENT_CURRENT) displacement = file.view.offset_of(current);
  std::optional<View> view;
  file.together([&] {
    if (is(external32::kName)) external32::check(object(tile));
    view.emplace(displacement, object(element), object(tile));
    add_hints(file, info);
  });
  file.view = std::move(*view);
  file.representation = is(external32::kName) ? external32::kName : representation;
  file.position = 0;
  file.shared.set(0);
}

void api::File_get_view(MPI_File handle, MPI_Offset* displacement, MPI_Datatype* element, MPI_Datatype* tile,
                        char* representation) {
  const File& file = object(handle);
  *displacement = file.view.displacement();
  *element = share_view_type(file.view.element());
  *tile = share_view_type(file.view.tile());
  give_text(file.representation, MPI_MAX_DATAREP_STRING, representation);
}

void api::File_get_group(MPI_File file, MPI_Group* group) {
  *group = share_group(object(file).communicator->local);
}

void api::File_get_type_extent(MPI_File file, MPI_Datatype type, MPI_Aint* extent) {
  if (object(file).is_external()) external32::check(object(type));
  *extent = object(type).layout.extent();
}

void api::File_seek(MPI_File handle, MPI_Offset offset, int whence) {
  File& file = object(handle);
  file.position = position_sought(file, file.position, offset, whence);
}

// The ranks' views are the same, and no rank writes until all have seen the file's size.
void api::File_seek_shared(MPI_File handle, MPI_Offset offset, int whence) {
  File& file = object(handle);
  int64_t position = file.shared.take_in_order(*file.communicator, 0);
  file.together([&] { position = position_sought(file, position, offset, whence); });
  file.shared.set(position);
}

void api::File_get_position(MPI_File file, MPI_Offset* offset) {
  *offset = object(file).view.elements_in(object(file).position);
}

void api::File_get_position_shared(MPI_File file, MPI_Offset* offset) {
  *offset = object(file).view.elements_in(object(file).shared.take(0));
}

void api::File_get_byte_offset(MPI_File file, MPI_Offset elements, MPI_Offset* offset) {
  require(elements >= 0, MPI_ERR_ARG, "the offset is negative");
  *offset = object(file).view.offset_of(object(file).view.position_of(elements));
}

}  // namespace hkc::mpi
