// The contexts and streams that the app has been seen to use. api/lookup.h adds them as they turn up.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "src/cuda/registry/stream.h"

namespace hkc::cuda {

class Registry {
 public:
  WorkOrder& order() { return order_; }

  const std::vector<std::unique_ptr<Context>>& contexts() const { return contexts_; }
  // Null if it is not known.
  Context* context(CUcontext handle) const;
  Context& add_context(CUcontext handle, CUdevice gpu, const GpuLimits& limits);
  // For one that the driver has destroyed. Its streams go with it.
  void remove(Context& context);

  // The calling thread's current context, if that has been remembered since it last changed. This spares each
  // launch a driver call.
  Context* remembered_current_context() const;
  void remember_current_context(Context& context) const;
  // Needs no lock.
  static void current_context_changed();

  // One that the app has created. Null if it is not known.
  Stream* stream(CUstream handle) const;
  Stream& add_stream(Context& context, Stream::Type type, CUstream handle);
  // The calling thread's default stream.
  Stream& per_thread_stream(Context& context);
  // For one that is gone, and that nobody has pinned.
  void remove(Stream& stream);

  // The app is done with a stream, whose handle has to live on while there may be work to replay.
  void remove_later(Stream& stream) { destroyed_.insert(&stream); }
  void remove_own_per_thread_streams_later();
  bool is_destroyed(Stream& stream) const { return destroyed_.contains(&stream); }
  // Removes those that can go now, and returns the handles to destroy.
  std::vector<CUstream> remove_destroyed();

  // Captures are known by the streams in which they began.
  bool has_captures() const { return !captures_.empty(); }
  // Returns false if there was one already.
  bool begin_capture(Stream& stream);
  // Once the last has ended, no context is capturing.
  void end_capture(Stream& stream);

  // Calls `visit` for each stream in `subset`, in all contexts, until one returns true.
  template <class Visit>
  bool any_stream(Subset subset, Visit visit) const {
    return std::ranges::any_of(contexts_,
                               [&](const auto& context) { return any_stream_of(*context, subset, visit); });
  }

  template <class Visit>
  void each_stream(Subset subset, Visit visit) const {
    for (const auto& context : contexts_) each_stream_of(*context, subset, visit);
  }

  template <class Wanted>
  std::vector<Pin> pin_streams(Subset subset, Wanted wanted) const {
    std::vector<Pin> pins;
    each_stream(subset, [&](Stream& stream) {
      if (wanted(stream)) pins.emplace_back(stream);
    });
    return pins;
  }

  // Calls `visit` once for each stream that is busy or active.
  template <class Visit>
  void each_working_stream(Visit visit) const {
    each_stream(Subset::busy, visit);
    each_stream(Subset::active, [&](Stream& stream) {
      if (!stream.is_busy()) visit(stream);
    });
  }

 private:
  std::unique_ptr<Stream> take_out(Stream& stream);

  WorkOrder order_;
  std::vector<std::unique_ptr<Context>> contexts_;
  uint64_t contexts_epoch_ = 1;  // Rises when one is removed.
  std::unordered_map<CUstream, std::unique_ptr<Stream>> created_;
  // The legacy and per-thread streams, by their context and Stream::owner().
  std::map<std::pair<CUcontext, uint64_t>, std::unique_ptr<Stream>> defaults_;
  std::set<Stream*> destroyed_;
  std::set<Stream*> captures_;
  // What was destroyed under a thread that was using it is kept for good.
  std::vector<std::pair<std::unique_ptr<Context>, std::vector<std::unique_ptr<Stream>>>> abandoned_;
};

}  // namespace hkc::cuda
