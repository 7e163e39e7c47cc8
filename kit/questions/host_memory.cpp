// Whether other threads may go on using page-locked memory while the process is off the GPU.
#include <sys/mman.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <list>
#include <thread>

#include "kit/questions/gpu.h"
#include "kit/questions/questions.h"

namespace hkc::questions {
namespace {

constexpr size_t kLockedBytes = 256 << 10;

thread_local sigjmp_buf* after_fault = nullptr;

void on_fault(int number) {
  if (after_fault != nullptr) siglongjmp(*after_fault, 1);
  signal(number, SIG_DFL);
}

// Counts up in one word of each page, on a thread of its own. A word that does not hold what was last
// written to it shows that the page was replaced, or rolled back.
class Counter {
 public:
  Counter(const char* kind, void* memory) : kind_(kind), words_(static_cast<uint32_t*>(memory)) {
    for (size_t i = 0; i < kWords; i += kStride) words_[i] = 0;
    thread_ = std::thread([this] { count(); });
  }
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter() { stop(); }

  void await_a_whole_pass() const {
    for (const uint32_t seen = passes_; passes_ < seen + 2;) std::this_thread::yield();
  }

  void report() {
    stop();
    CUdeviceptr on_device = 0;
    const Result<bool> seen = attempt([&] {
      CUdeviceptr copy = 0;
      HKC_MUST(cuMemHostGetDevicePointer_v2, &on_device, const_cast<uint32_t*>(words_), 0);
      HKC_MUST(cuMemAlloc_v2, &copy, sizeof(uint32_t));
      HKC_MUST(cuMemcpyDtoD_v2, copy, on_device, sizeof(uint32_t));
      return device_holds(copy, sizeof(uint32_t), passes_);
    });
    say("{}: {}; {} faults and {} wrong words in {} passes; the GPU {}", kind_,
        faults_ + wrong_ == 0 ? "yes" : "NO", faults_, wrong_, passes_.load(),
        !seen   ? "can't read it: " + seen.error().what
        : *seen ? "reads the last write"
                : "reads SOMETHING ELSE");
  }

 private:
  static constexpr size_t kWords = kLockedBytes / sizeof(uint32_t);
  static constexpr size_t kStride = 1024;

  void count() {
    sigjmp_buf jump;
    after_fault = &jump;
    for (; !stopping_; ++passes_) {
      if (sigsetjmp(jump, 1) == 0) {
        make_pass();
      } else {
        ++faults_;
      }
    }
    after_fault = nullptr;
  }

  void make_pass() {
    for (size_t i = 0; i < kWords; i += kStride) {
      if (words_[i] != passes_) ++wrong_;
      words_[i] = passes_ + 1;
    }
  }

  void stop() {
    stopping_ = true;
    if (thread_.joinable()) thread_.join();
  }

  const char* kind_;
  volatile uint32_t* words_;
  std::atomic<bool> stopping_{false};
  std::atomic<uint32_t> passes_{0};
  uint64_t faults_ = 0;
  uint64_t wrong_ = 0;
  std::thread thread_;
};

}  // namespace

void ask_about_host_memory() {
  signal(SIGSEGV, on_fault);
  signal(SIGBUS, on_fault);
  std::list<Counter> counters;
  const auto add = [&](const char* kind, auto allocate) {
    const Result<void*> memory = attempt(allocate);
    if (!memory) return say("{}: there is none here: {}", kind, memory.error().what);
    counters.emplace_back(kind, *memory);
  };
  const auto pin = [](unsigned flags) {
    void* memory = nullptr;
    HKC_MUST(cuMemHostAlloc, &memory, kLockedBytes, CU_MEMHOSTALLOC_DEVICEMAP | flags);
    return memory;
  };
  add("pinned", [&] { return pin(0); });
  add("write-combined", [&] { return pin(CU_MEMHOSTALLOC_WRITECOMBINED); });
  add("registered", [] {
    void* memory = mmap(nullptr, kLockedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    HKC_MUST(cuMemHostRegister_v2, memory, kLockedBytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    return memory;
  });
  for (const auto step : {+[] {}, suspend, resume}) {
    step();
    for (const Counter& counter : counters) counter.await_a_whole_pass();
  }
  for (Counter& counter : counters) counter.report();
}

}  // namespace hkc::questions
