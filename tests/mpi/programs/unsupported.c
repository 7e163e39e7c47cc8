// Imports what hkc refuses, bound at load, and calls it if there is an argument.
#include <mpi.h>
#include <stdio.h>

// Only Open MPI 5 has the first, and only 4.1 the second. The third is Fortran's.
int session_init(void) __asm__("MPI_Session_init");
int barrier_init(void) __asm__("MPIX_Barrier_init");
void mpi_open_port_(void);

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc > 1) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    const int codes[] = {MPI_Comm_join(-1, NULL), session_init(), barrier_init()};
    for (int each = 0; each < 3; ++each) {
      if (codes[each] != MPI_ERR_UNSUPPORTED_OPERATION) return 1;
    }
    mpi_open_port_();
  }
  MPI_Finalize();
  puts("done");
}
