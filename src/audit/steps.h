// The lines of the journal from which graph_reader.h makes the launch graph.
//
//   process    PID NAME
//   stream     STREAM LEGACY_STREAM TYPE GPU_UUID        LEGACY_STREAM stands for the stream's context
//   asked      WORK THREAD STREAM KIND OBJECT NAME       a step
//   waited     THREAD SINCE WHAT WHICH                   a step; SINCE counts the steps before the wait began
//   destroyed  OBJECT                                    a step
//   graph      OBJECT                                    the `node` lines behind it are this graph's
//   node       KIND OBJECT NAME EARLIER_NODE...          nodes count from 0
//   timed      WORK PART QUEUED START END CTAS THREADS VARIANT
//
// Steps stand in the order in which the app's calls returned. OBJECT is an event or an executable graph. PART
// is 0 for all of the work, or 1 + the number of a graph's node. Times are nanoseconds of CLOCK_MONOTONIC.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "src/audit/journal.h"

namespace hkc::audit {

// Those before `record` take time. The others only put work in order.
enum class Kind : uint8_t { kernel, copy, fill, host, graph, other, record, wait, order };
inline constexpr std::array<std::string_view, 9> kKindWords{"kernel", "copy",   "fill", "host", "graph",
                                                            "other",  "record", "wait", "order"};
constexpr std::string_view word_for(Kind kind) { return kKindWords[static_cast<size_t>(kind)]; }
constexpr bool takes_time(Kind kind) { return kind < Kind::record; }

enum class StreamType : uint8_t { legacy, per_thread, blocking, non_blocking };
inline constexpr std::array<std::string_view, 4> kStreamWords{"legacy", "per-thread", "blocking",
                                                              "non-blocking"};

enum class Awaited : uint8_t { stream, event, context };
inline constexpr std::array<std::string_view, 3> kAwaitedWords{"stream", "event", "context"};

namespace detail {
inline thread_local uint64_t work_in_hand = 0;
}
// The number of the work that this thread's driver call asks for, if it is to be timed. Otherwise 0.
inline uint64_t current_work() { return active() ? detail::work_in_hand : 0; }

// Sets that while it lives.
class WorkInHand {
 public:
  explicit WorkInHand(uint64_t work) { detail::work_in_hand = work; }
  WorkInHand(const WorkInHand&) = delete;
  WorkInHand& operator=(const WorkInHand&) = delete;
  ~WorkInHand() { detail::work_in_hand = 0; }
};

}  // namespace hkc::audit
