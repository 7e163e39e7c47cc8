// A library with the name of Open MPI's libmpi_mpifh, so that the loader leaves that one alone: it reads
// private fields of the real libmpi. The Fortran entry points are in the stand-in for libmpi.
