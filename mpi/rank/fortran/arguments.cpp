#include "mpi/rank/fortran/arguments.h"

#include "mpi/rank/objects/communicator.h"

// The common blocks of mpif.h. Only their addresses count, and a program's own take the place of these. The
// loader warns if one here is larger than the program's.
#define HKC_COMMON_BLOCK(name) alignas(64) OMPI_DECLSPEC char mpi_fortran_##name##_ = 0

extern "C" {
HKC_COMMON_BLOCK(argv_null);
HKC_COMMON_BLOCK(argvs_null);
HKC_COMMON_BLOCK(bottom);
HKC_COMMON_BLOCK(errcodes_ignore);
HKC_COMMON_BLOCK(in_place);
HKC_COMMON_BLOCK(status_ignore);
HKC_COMMON_BLOCK(statuses_ignore);
HKC_COMMON_BLOCK(unweighted);
HKC_COMMON_BLOCK(weights_empty);

MPI_Fint* MPI_F_STATUS_IGNORE = reinterpret_cast<MPI_Fint*>(&mpi_fortran_status_ignore_);
MPI_Fint* MPI_F_STATUSES_IGNORE = reinterpret_cast<MPI_Fint*>(&mpi_fortran_statuses_ignore_);
// Only Open MPI 5's header declares these, with a type of its own.
OMPI_DECLSPEC void* hkc_f08_status_ignore asm("MPI_F08_STATUS_IGNORE") = &mpi_fortran_status_ignore_;
OMPI_DECLSPEC void* hkc_f08_statuses_ignore asm("MPI_F08_STATUSES_IGNORE") = &mpi_fortran_statuses_ignore_;
}

namespace hkc::mpi::fortran {
namespace {

constexpr size_t kTextRoom = 1024;  // More than any text that MPI gives.

bool is_block(const void* given, const char& block) { return given == &block; }

const Communicator* find_communicator(int number) {
  return static_cast<Communicator*>(object_at(from_number<MPI_Comm>(number)));
}

}  // namespace

void* buffer(int* given) {
  if (is_block(given, mpi_fortran_in_place_)) return MPI_IN_PLACE;
  return is_block(given, mpi_fortran_bottom_) ? MPI_BOTTOM : given;
}

MPI_Status* status(int* given) {
  static_assert(sizeof(MPI_Status) == 6 * sizeof(int), "MPI_STATUS_SIZE");
  const bool ignored =
      is_block(given, mpi_fortran_status_ignore_) || is_block(given, mpi_fortran_statuses_ignore_);
  return ignored ? MPI_STATUS_IGNORE : reinterpret_cast<MPI_Status*>(given);
}

int* weights(int* given) {
  if (is_block(given, mpi_fortran_unweighted_)) return MPI_UNWEIGHTED;
  return is_block(given, mpi_fortran_weights_empty_) ? MPI_WEIGHTS_EMPTY : given;
}

int peer_count(int comm) {
  const Communicator* found = find_communicator(comm);
  return found != nullptr ? static_cast<int>(found->peers().size()) : 0;
}

int neighbour_count(int comm, bool destinations) {
  const Communicator* found = find_communicator(comm);
  if (found == nullptr) return 0;
  return static_cast<int>((destinations ? found->topology.destinations : found->topology.sources).size());
}

Text::Text(const char* text, int length) : text_(text, std::max(length, 0)) {
  text_.erase(text_.find_last_not_of(' ') + 1);
  text_.erase(0, text_.find_first_not_of(' '));
}

TextResult::TextResult(char* to, int length) : to_(to), length_(std::max(length, 0)), room_(kTextRoom, ' ') {}

TextResult::~TextResult() {
  const size_t end = room_.find('\0');
  if (end == std::string::npos) return;
  room_.resize(end);
  room_.resize(length_, ' ');
  room_.copy(to_, length_);
}

}  // namespace hkc::mpi::fortran
