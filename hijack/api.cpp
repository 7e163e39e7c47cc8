// The functions of hkc.h.
#include <array>
#include <cstdio>
#include <mutex>

#include "hijack/export.h"
#include "include/hkc.h"
#include "src/buffers/snapshots.h"
#include "src/checkpoint/service.h"
#include "src/checkpoint/startup.h"

namespace {

using hkc::checkpoint::ApiRequests;

thread_local std::array<char, 1024> last_error;

hkc::checkpoint::Service& service() { return hkc::checkpoint::own_service(); }

// `body` returns the result, or nothing for HKC_OK, or fail()s.
template <class Body>
int api_call(Body body) noexcept {
  const auto result = hkc::attempt(body);
  if (!result) {
    last_error = {};
    result.error().message().copy(last_error.data(), last_error.size() - 1);
    return HKC_ERROR;
  }
  if constexpr (std::is_void_v<decltype(body())>) {
    return HKC_OK;
  } else {
    return *result;
  }
}

class Hold {
 public:
  Hold() { service().api().hold(); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() { static_cast<void>(service().api().release()); }
};

// Under a hold, since the service learns of a restart only after the program's threads run again.
int restart_count() {
  const Hold hold;
  return static_cast<int>(service().restarts());
}

// Under a hold, or an image could catch a snapshot's file half-written.
class LockedSnapshots {
 public:
  hkc::buffers::Snapshots* operator->() const {
    // Never destroyed: a program may take its last snapshot in an exit handler.
    static auto* const snapshots = new hkc::buffers::Snapshots;
    return snapshots;
  }

 private:
  static inline std::mutex mutex_;
  const Hold hold_;
  const std::lock_guard<std::mutex> lock_{mutex_};
};

std::string name_of(const char* name) { return name ? name : ""; }

void protect(const char* name, const hkc::buffers::Span& span) {
  service().stand_alone();
  LockedSnapshots()->protect(name_of(name), span);
  service().api().use_snapshots();
}

}  // namespace

HKC_EXPORT const char* hkc_error() { return last_error.data(); }

HKC_EXPORT int hkc_checkpoint() {
  return api_call([] {
    if (ApiRequests::this_thread_holds())
      hkc::fail(hkc::error("this thread holds checkpoints off").advise("call hkc_release() first"));
    const int before = restart_count();
    hkc::checkpoint::ApiRequest request;
    service().submit(&request);
    service().api().await(request).value();
    return restart_count() == before ? HKC_OK : HKC_RESTARTED;
  });
}

HKC_EXPORT int hkc_request_checkpoint() {
  return api_call([] { service().submit(nullptr); });
}

HKC_EXPORT int hkc_hold() {
  return api_call([] { service().api().hold(); });
}

HKC_EXPORT int hkc_release() {
  return api_call([] { service().api().release().value(); });
}

HKC_EXPORT int hkc_restarted() { return api_call(restart_count); }

HKC_EXPORT int hkc_protect(const char* name, void* buffer, size_t bytes) {
  return api_call([&] { protect(name, {buffer, bytes}); });
}

HKC_EXPORT int hkc_protect_lossy(const char* name, void* array, int type, int dimensions, const size_t* shape,
                                 double bound) {
  return api_call([&] {
    const auto lossy = hkc::attempt([&] {
      using hkc::lossy::Type;
      if (type != HKC_FLOAT && type != HKC_DOUBLE)
        hkc::fail(hkc::error("its type must be HKC_FLOAT or HKC_DOUBLE, not {}", type));
      if (shape == nullptr) hkc::fail(hkc::error("its shape is a null pointer"));
      return hkc::lossy::Array::of(type == HKC_FLOAT ? Type::float32 : Type::float64,
                                   {shape, dimensions < 0 ? 0 : static_cast<size_t>(dimensions)}, bound);
    });
    if (!lossy) hkc::fail(lossy.error().within(fmt::format("the array '{}'", name_of(name))));
    protect(name, {array, lossy->bytes(), *lossy});
  });
}

HKC_EXPORT int hkc_unprotect(const char* name) {
  return api_call([&] { LockedSnapshots()->unprotect(name_of(name)); });
}

HKC_EXPORT int hkc_snapshot_due() {
  return api_call([] { return service().api().snapshot_due() ? 1 : 0; });
}

HKC_EXPORT int hkc_snapshot() {
  return api_call([] {
    // A run that recovers will not print again what came before, and this one may be about to end.
    std::fflush(stdout);
    const auto taken = hkc::attempt([] { return LockedSnapshots()->take(); });
    service().api().deliver(taken);
    taken.value();
  });
}

HKC_EXPORT int hkc_recover() {
  return api_call([] { return LockedSnapshots()->recover() ? HKC_RECOVERED : HKC_OK; });
}

HKC_EXPORT int hkc_discard() {
  return api_call([] { LockedSnapshots()->discard(); });
}
