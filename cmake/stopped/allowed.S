// All that code may call, outside hkc's own source, while the app's threads are stopped.
//
// hkc_stopped_library() links each such library with these empty stand-ins in place of libc. If that link fails
// with "undefined reference to X", the function that the linker names needs X, and X is not known to be safe.
// Add X here only if it can neither allocate nor take a lock. docs/internals/stopped-code.md says more.

.macro allow names:vararg
  .irp name, \names
    .globl \name
    .hidden \name
\name:
  .endr
.endm

.text

// These only read and write memory.
allow memchr, memcmp, bcmp, memcpy, memmove, memset, strlen
allow environ, _r_debug, getauxval, getenv, gnu_dev_makedev, ntohl, ntohs, __errno_location, __sched_cpucount

// libc's plain wrappers of system calls, for code that wants errno.
allow brk, clock_gettime, clone, close, dup2, fcntl, fdatasync, flock, fstat, fstatfs, fsync, ftruncate, geteuid, getrandom, ioctl
allow isatty, linkat, lseek, lstat, open, pipe2, pread, read, readlink, renameat2, stat, tee, umask, unlinkat
allow epoll_ctl, eventfd_read, eventfd_write, timerfd_gettime, timerfd_settime, pthread_setcancelstate
allow getpeername, getsockname, getsockopt, recv, recvmsg, send, setsockopt, socket

// Other names of those, in glibc before 2.33 and under _FORTIFY_SOURCE.
allow __fxstat, __lxstat, __xstat, __open_2, __pread_chk, __read_chk, __readlink_chk, __recv_chk
allow __memcpy_chk, __memmove_chk, __memset_chk

// zstd mentions malloc, but never calls it for a context that was made in the caller's memory.
allow ZSTD_compressCCtx, ZSTD_initStaticCCtx, ZSTD_estimateCCtxSize_usingCParams, ZSTD_getCParams, ZSTD_isError

// These are reached only through a bug, such as substr() past the end of a string.
allow __stack_chk_fail, _ZSt21__glibcxx_assert_failPKciS0_S0_, _ZSt9terminatev
allow _ZSt17__throw_bad_allocv, _ZSt28__throw_bad_array_new_lengthv, _ZSt20__throw_length_errorPKc
allow _ZSt19__throw_logic_errorPKc, _ZSt24__throw_out_of_range_fmtPKcz

// Ordinary code that a stopped library calls has clean-ups, which run only after something has been thrown.
allow __gxx_personality_v0, _Unwind_Resume, __cxa_begin_catch, __cxa_end_catch, __cxa_rethrow, __cxa_call_terminate

// The vtable of a class leads to its type information. Only dynamic_cast and catch would follow it further.
allow _ZTVN10__cxxabiv117__class_type_infoE, _ZTVN10__cxxabiv120__si_class_type_infoE

#ifdef SCRATCH_HEAP
// operator new and operator delete.
allow _Znwm, _ZdlPv, _ZdlPvm
#endif

.section .note.GNU-stack, "", @progbits
