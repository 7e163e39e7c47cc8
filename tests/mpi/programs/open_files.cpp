// Changes two MPI-IO files round after round, without closing them. Each round depends on what the last one
// left there, so a file that is not as at the checkpoint fails a check.
#include <dlfcn.h>
#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "tests/mpi/programs/subject.h"

namespace subject {
namespace {

constexpr int kCells = 3000;

MPI_File open_anew(const char* name) {
  MPI_File file = MPI_FILE_NULL;
  const int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR;
  CHECK(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  return file;
}

// The ranks' cells alternate, and after each row of them is one that belongs to nobody.
void view_a_column(MPI_File field, int column) {
  MPI_Datatype row = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, (size_of() + 1L) * 4, &row);
  MPI_Type_commit(&row);
  MPI_File_set_view(field, column * 4L, MPI_INT, row, "native", MPI_INFO_NULL);
  MPI_Type_free(&row);
}

std::vector<int> cells_of(int column, int round) {
  std::vector<int> cells(kCells);
  for (int cell = 0; cell < kCells; ++cell) cells[cell] = static_cast<int>(mix(column, round, cell));
  return cells;
}

// It asks for one more than the file has.
void check_column(MPI_File field, int column, int round) {
  std::vector<int> cells(kCells + 1);
  MPI_Status status;
  int count = 0;
  MPI_File_read_at_all(field, 0, cells.data(), kCells + 1, MPI_INT, &status);
  MPI_Get_count(&status, MPI_INT, &count);
  cells.resize(count);
  CHECK(cells == cells_of(column, round));
}

// Each round has added every rank's number twice: in any order, and then in the ranks' order.
void check_log(MPI_File log, int rounds) {
  const int ranks = size_of();
  std::vector<int> entries(2L * ranks * rounds);
  MPI_Offset size = 0;
  MPI_File_sync(log);
  MPI_File_get_size(log, &size);
  CHECK(size == static_cast<MPI_Offset>(entries.size() * sizeof(int)));
  MPI_File_read(log, entries.data(), static_cast<int>(entries.size()), MPI_INT, MPI_STATUS_IGNORE);
  for (auto round = entries.begin(); round != entries.end(); round += 2L * ranks) {
    CHECK(std::count(round, round + ranks, rank_in()) == 1);
    CHECK(round[ranks + rank_in()] == rank_in());
  }
}

// The bytes in the file are spelt out, so that a conversion that only undoes itself fails.
void use_external32() {
  struct Item {
    long double extended;
    float complex[2];
    short small;
  };
  const std::string expected =
      std::string("\x3f\xff\x80") + std::string(13, 0) + std::string("\x3f\x80\0\0\xc0\0\0\0\x01\x02", 10);
  const int lengths[] = {1, 1, 1};
  const MPI_Aint offsets[] = {offsetof(Item, extended), offsetof(Item, complex), offsetof(Item, small)};
  const MPI_Datatype parts[] = {MPI_LONG_DOUBLE, MPI_C_COMPLEX, MPI_SHORT};
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(3, lengths, offsets, parts, &type);
  MPI_Type_commit(&type);
  const Item items[] = {{1.5, {1, -2}, 0x102}, {1.5, {1, -2}, 0x102}};
  std::string bytes(2 * expected.size(), 0);
  MPI_Aint position = 0;
  // The test of upgrades runs this program under a release that refuses one which imports these two.
  const auto pack = reinterpret_cast<decltype(&MPI_Pack_external)>(dlsym(RTLD_DEFAULT, "MPI_Pack_external"));
  const auto unpack =
      reinterpret_cast<decltype(&MPI_Unpack_external)>(dlsym(RTLD_DEFAULT, "MPI_Unpack_external"));
  pack("external32", items, 2, type, bytes.data(), std::ssize(bytes), &position);
  CHECK(bytes == expected + expected);
  Item back[2] = {};
  unpack("external32", bytes.data(), std::ssize(bytes), &(position = 0), back, 2, type);
  CHECK(back[1].extended == 1.5 && back[1].complex[1] == -2 && back[1].small == 0x102);

  MPI_File file = open_anew("portable.dat");
  const MPI_Offset own = rank_in() * std::ssize(bytes);
  MPI_File_set_view(file, own, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
  MPI_File_write_all(file, items, 2, type, MPI_STATUS_IGNORE);
  back[1] = {};
  MPI_File_read_at(file, 0, back, 2, type, MPI_STATUS_IGNORE);
  CHECK(back[1].extended == 1.5 && back[1].complex[1] == -2 && back[1].small == 0x102);
  MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
  CHECK(MPI_File_read(file, back, 1, MPI_LONG, MPI_STATUS_IGNORE) == MPI_ERR_UNSUPPORTED_DATAREP);
  MPI_File_set_view(file, own, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
  std::ranges::fill(bytes, 0);
  MPI_File_read(file, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, MPI_STATUS_IGNORE);
  CHECK(bytes == expected + expected);
  MPI_File_close(&file);
}

}  // namespace

void keep_files_open() {
  use_external32();
  const int rank = rank_in();
  const int spare = size_of();
  MPI_File field = open_anew("field.dat");
  MPI_File log = open_anew("log.dat");
  MPI_File_set_atomicity(log, 1);
  view_a_column(field, spare);
  if (rank == 0) MPI_File_write(field, cells_of(spare, 0).data(), kCells, MPI_INT, MPI_STATUS_IGNORE);
  view_a_column(field, rank);
  MPI_File_write_all(field, cells_of(rank, 0).data(), kCells, MPI_INT, MPI_STATUS_IGNORE);

  int round = 0;
  for (int last = 0; !last; MPI_Bcast(&last, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
    check_column(field, rank, round++);
    MPI_File_write_at_all(field, 0, cells_of(rank, round).data(), kCells, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_shared(log, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_ordered(log, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    if (round % 4 == 0) say("ready");
    last = told_to();
  }

  MPI_Offset end = 0;
  MPI_File_seek(field, 0, MPI_SEEK_END);
  MPI_File_get_position(field, &end);
  CHECK(end == kCells);
  view_a_column(field, spare);
  check_column(field, spare, 0);
  check_log(log, round);
  MPI_File_close(&field);
  MPI_File_close(&log);
}

}  // namespace subject
