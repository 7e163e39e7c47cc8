/* hkc's C interface, for programs that want a say in their checkpoints. Link with -lhkc, ahead of -lcuda.
 * Any thread may call these functions, but no signal handler. Those that fail return HKC_ERROR. */
#ifndef HKC_H
#define HKC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  HKC_ERROR = -1,
  HKC_OK = 0,
  HKC_RESTARTED = 1, /* From hkc_checkpoint(). */
  HKC_RECOVERED = 1  /* From hkc_recover(). */
};

const char* hkc_version(void);

/* Why this thread's last call that failed did so, and what to do. Valid until its next failure. */
const char* hkc_error(void);

/* ---- Checkpoints of the whole process. */

/* Takes a checkpoint. Returns HKC_OK once the image is safe, and returns again, with HKC_RESTARTED, in each
 * process that is restarted from it. */
int hkc_checkpoint(void);

/* Asks for a checkpoint, and does not wait for it. */
int hkc_request_checkpoint(void);

/* No checkpoint catches this thread between the two. Holds nest. */
int hkc_hold(void);
int hkc_release(void);

/* How many restarts lie between the program's start and now: 0 in the original process. */
int hkc_restarted(void);

/* ---- Snapshots of named buffers. They need no support from the driver, and any GPU can take them back. */

/* Adds host, device or managed memory to every later snapshot, or replaces the buffer of that name. A name
 * has 1 to 47 bytes. From the first call on, the signals, HKC_INTERVAL and `hkc checkpoint` ask for a
 * snapshot instead of a checkpoint. */
int hkc_protect(const char* name, void* buffer, size_t bytes);
int hkc_unprotect(const char* name);

enum { HKC_FLOAT = 1, HKC_DOUBLE = 2 };

/* As hkc_protect(), for an array whose elements may come back changed, by at most `bound` each. It takes less
 * room so. NaN and infinities come back as they were. `type` is HKC_FLOAT or HKC_DOUBLE. `shape` has 1 to 4
 * sizes in C's order: {ny, nx} for float a[ny][nx]. */
int hkc_protect_lossy(const char* name, void* array, int type, int dimensions, const size_t* shape,
                      double bound);

/* 1 if a snapshot has been asked for since the last one, else 0. Cheap enough for every step. */
int hkc_snapshot_due(void);

/* Waits for the GPU, and saves all protected buffers. If the request was one to exit, the process then ends
 * with status 75. */
int hkc_snapshot(void);

/* Fills the protected buffers from the job's newest good snapshot, and returns HKC_RECOVERED; or returns
 * HKC_OK if there is no snapshot. */
int hkc_recover(void);

/* Deletes the job's snapshots. Call it when the job is done, so that the next run starts afresh. Ranks
 * must all be done before any calls it. */
int hkc_discard(void);

#ifdef __cplusplus
}
#endif

#endif
