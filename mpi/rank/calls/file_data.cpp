// Reading and writing files. generate.py makes the non-blocking and split calls of these.
#include "mpi/rank/data/buffer.h"
#include "mpi/rank/io/file.h"

namespace hkc::mpi {
namespace {

// One call's data. It is given a place in the view, and then moved.
class Transfer {
 public:
  enum class Way { read, write };

  Transfer(Way way, MPI_File file, const void* address, int count, MPI_Datatype type)
      : way_(way),
        file_(object(file)),
        buffer_(Buffer::of(address, count, type)),
        bytes_(static_cast<int64_t>(buffer_.bytes())) {
    if (file_.is_external()) external32::check(*buffer_.type);
    if (way == Way::read) {
      require((file_.mode & MPI_MODE_WRONLY) == 0, MPI_ERR_ACCESS, "the file is open only for writing");
      if (file_.view.is_empty()) bytes_ = 0;
    } else {
      require((file_.mode & MPI_MODE_RDONLY) == 0, MPI_ERR_READ_ONLY, "the file is open only for reading");
      require(bytes_ == 0 || !file_.view.is_empty(), MPI_ERR_IO, "the view is empty");
    }
  }

  Transfer& at(MPI_Offset offset) {
    require(offset >= 0, MPI_ERR_ARG, "the offset is negative");
    return from(file_.view.position_of(offset));
  }
  Transfer& at_own_position() { return from(std::exchange(file_.position, file_.position + bytes_)); }
  Transfer& at_shared_position() { return from(bytes_ != 0 ? file_.shared.take(bytes_) : 0); }
  Transfer& in_order() { return from(file_.shared.take_in_order(*file_.communicator, bytes_)); }

  // A collective read needs nothing of the other ranks.
  void alone(MPI_Status* status) { move(&File::write, status); }
  void together(MPI_Status* status) { move(&File::write_together, status); }

 private:
  Transfer& from(int64_t position) {
    position_ = position;
    return *this;
  }

  void move(void (File::*write)(int64_t, int64_t, const char*) const, MPI_Status* status) {
    char* const direct = bytes_ != 0 && !file_.is_external() ? buffer_.packed() : nullptr;
    const Storage staged = direct == nullptr ? uninitialised(bytes_) : nullptr;
    char* const data = direct != nullptr ? direct : staged.get();
    MPI_Status result = kEmptyStatus;
    if (way_ == Way::read) {
      result._ucount = file_.read(position_, bytes_, data);
      if (file_.is_external()) external32::decode(data, result._ucount, *buffer_.type);
      if (staged) buffer_.unpack(data, result._ucount);
    } else {
      if (staged) buffer_.pack(data);
      if (file_.is_external()) external32::encode(data, bytes_, *buffer_.type);
      (file_.*write)(position_, bytes_, data);
      result._ucount = bytes_;
    }
    report_status(result, status);
  }

  const Way way_;
  File& file_;
  const Buffer buffer_;
  int64_t bytes_;
  int64_t position_ = 0;
};

Transfer reading(MPI_File file, void* to, int count, MPI_Datatype type) {
  return {Transfer::Way::read, file, to, count, type};
}

Transfer writing(MPI_File file, const void* from, int count, MPI_Datatype type) {
  return {Transfer::Way::write, file, from, count, type};
}

}  // namespace

void api::File_read(MPI_File file, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  reading(file, data, count, type).at_own_position().alone(status);
}

void api::File_read_all(MPI_File file, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  reading(file, data, count, type).at_own_position().together(status);
}

void api::File_read_at(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type,
                       MPI_Status* status) {
  reading(file, data, count, type).at(offset).alone(status);
}

void api::File_read_at_all(MPI_File file, MPI_Offset offset, void* data, int count, MPI_Datatype type,
                           MPI_Status* status) {
  reading(file, data, count, type).at(offset).together(status);
}

void api::File_read_shared(MPI_File file, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  reading(file, data, count, type).at_shared_position().alone(status);
}

void api::File_read_ordered(MPI_File file, void* data, int count, MPI_Datatype type, MPI_Status* status) {
  reading(file, data, count, type).in_order().together(status);
}

void api::File_write(MPI_File file, const void* data, int count, MPI_Datatype type, MPI_Status* status) {
  writing(file, data, count, type).at_own_position().alone(status);
}

void api::File_write_all(MPI_File file, const void* data, int count, MPI_Datatype type, MPI_Status* status) {
  writing(file, data, count, type).at_own_position().together(status);
}

void api::File_write_at(MPI_File file, MPI_Offset offset, const void* data, int count, MPI_Datatype type,
                        MPI_Status* status) {
  writing(file, data, count, type).at(offset).alone(status);
}

void api::File_write_at_all(MPI_File file, MPI_Offset offset, const void* data, int count, MPI_Datatype type,
                            MPI_Status* status) {
  writing(file, data, count, type).at(offset).together(status);
}

void api::File_write_shared(MPI_File file, const void* data, int count, MPI_Datatype type,
                            MPI_Status* status) {
  writing(file, data, count, type).at_shared_position().alone(status);
}

void api::File_write_ordered(MPI_File file, const void* data, int count, MPI_Datatype type,
                             MPI_Status* status) {
  writing(file, data, count, type).in_order().together(status);
}

}  // namespace hkc::mpi
