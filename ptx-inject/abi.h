// The contract between a kernel's variants and the host code that launches them.
//
// A variant takes the original's parameters, then `.u64 control` (a Control*) and `.u32 seq`. Each stream
// has its own Control, and numbers its launches upwards from 1. Addresses are device (global) addresses.
#pragma once

#include <cstdint>

namespace hkc::ptx::abi {

inline constexpr uint32_t kNever = 0xffffffff;
// About one warp in 2^11 makes its CTA look at the mailbox: a few in each wave of a large launch, and next to
// never in a small one, which the round trip would slow down.
inline constexpr uint32_t kIdlePollThreshold = 0xffe00000;

// In device memory: all that an undisturbed launch reads, apart from rare looks at Mailbox::stop_seq.
struct Control {
  // Launches with seq >= stop_seq are asked to stop. Written by the host, and by a CTA that passes on
  // what it read in the mailbox. A launch is free to ignore it.
  uint32_t stop_seq = kNever;
  // All that the gate reads: a CTA looks at stop_seq and skip_from only if a random word is at least this.
  // Whoever lowers either of them sets it to 0, and the host restores it only along with both.
  uint32_t poll_threshold = kIdlePollThreshold;
  // Launches with seq >= skip_from do nothing. Any CTA that leaves a record does atomicMin(seq + 1), as
  // does CTA 0 of a kernel that can only drain, once it has seen the stop.
  uint32_t skip_from = kNever;
  uint32_t pool_is_full = 0;  // Set by a CTA that finds no slot, after which none tries.
  uint64_t mailbox = 0;       // Mailbox*
  // A thread that need not read the Mailbox reads the Control instead, which saves a branch. So the Control
  // is at least as large, and has a valid pointer at the offset of Mailbox::pool_used. Only 0 is added
  // through it.
  uint64_t dummy_pool_used = 0;
  uint64_t work = 0;  // WorkList*, read by the resume variant only.
  // In a kernel that waits: the next CTA's index in the WorkList. The last CTA sets it back to 0.
  uint32_t next_ticket = 0;
  // In a kernel that stops as a grid: not 0 once its first CTA has chosen the barrier at which all stop.
  uint32_t grid_stop = 0;
};

// In mapped host memory, so that the host can write it while every hardware queue is busy. The host changes
// the other fields only while no stop is published, and before it writes stop_seq.
struct Mailbox {
  uint32_t stop_seq = kNever;
  uint32_t poll_threshold = 0;  // Stays 0, so that one copy of kStopBytes to the Control delivers a stop.
  // uint8_t[CTAs of the launch], zero. A CTA that declines to start stores 1 at its physical linear id.
  uint64_t declined = 0;
  // A saving CTA takes the slot at pool + atomicAdd(pool_used, n), n being its slot's size. If that would
  // end past pool_bytes the CTA keeps running. The pool starts zeroed, and slots follow each other without
  // gaps, so the host walks them until it meets a header whose `bytes` is 0, or the pool's end.
  uint64_t pool = 0;
  uint64_t pool_used = 0;  // uint64_t* in device memory, shared by the streams that share a pool.
  uint64_t pool_bytes = 0;
  // 1 if the pool has a slot for each CTA that can be resident, of each launch that is asked to stop. Some
  // loops can't be entered again once they are left, and stop only then.
  uint64_t has_room_for_all = 0;
};

inline constexpr uint64_t kStopBytes = 8;
inline constexpr uint64_t kSlotAlignment = 16;

// What follows the header is the variants' own affair, and holds no address of the slot: the host moves it.
struct SlotHeader {
  uint64_t bytes = 0;    // Of the whole slot; a multiple of kSlotAlignment.
  uint64_t control = 0;  // Tells streams apart.
  uint64_t cta = 0;      // Physical linear id: x + nx * (y + ny * z) in the launch that saved it.
  uint64_t clock = 0;    // The CTA's %clock64 as it saved itself, if the kernel reads that.
};

// The resume variant runs as a 1-D grid, with the original block shape and dynamic shared memory. Its CTA i
// stands in for the original launch's linear CTA ctas[i]: from slots[i] if i < saved, else from the top.
// It never writes to the list or to those slots, and its own records are by physical id (i), so a CTA
// that declines or is skipped simply stays in the host's next list.
//
// Two kinds of kernel find their index i otherwise. The CTAs of one that waits draw it as a ticket, in the
// order in which they start. One with Variants::resumes_on_original_grid runs on the original's grid, and
// `ctas` is turned round: it has a word for each linear CTA id, which holds i, or kNever for a CTA that has
// finished. Records are by i in both cases.
//
// A kernel that stops as a grid (FreezePlan::stops_as_grid) is of the second kind, and is resumed by a
// cooperative launch. None of its CTAs declines. It must be stopped only with room for all.
struct WorkList {
  uint32_t grid[3] = {};  // The original's.
  uint32_t saved = 0;
  uint64_t ctas = 0;   // uint32_t[CTAs of the launch]
  uint64_t slots = 0;  // SlotHeader*[saved]
  // The rest is for a kernel that waits (FreezePlan::waits), whose CTAs count on all that have started being
  // resident. It must be stopped only with room for all, and the stop must stand until the launch has ended.
  // Its first `must_start` CTAs, no fewer than `saved`, never decline, and each stores 1 in its byte of
  // `started` as it starts. Until all have, those that run may be waiting for one that finds no room: the
  // host has them take turns.
  uint64_t started = 0;  // uint8_t[must_start], zero.
  uint32_t must_start = 0;
  uint32_t unused = 0;
};

// The host launches no variant with more CTAs than this.
inline constexpr uint64_t kMaxCtas = uint64_t{1} << 28;

}  // namespace hkc::ptx::abi
