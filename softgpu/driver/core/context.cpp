#include "softgpu/driver/core/context.h"

#include <pthread.h>

#include <cstdio>
#include <utility>

namespace softgpu::driver {
namespace {

void drop_thread_state(void* state) {
  const Guard guard;
  delete static_cast<ThreadState*>(state);
}

}  // namespace

void Context::check() const {
  require(active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require(fault == CUDA_SUCCESS, fault);
}

void Context::flush_printed() {
  if (printed.empty()) return;
  const std::string text = std::exchange(printed, {});
  const Unlocked unlocked;
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

// Not a thread_local object: the main thread's would be destroyed before the exit handlers that still call
// us.
ThreadState& this_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t made = 0;
    require(pthread_key_create(&made, drop_thread_state) == 0, CUDA_ERROR_OPERATING_SYSTEM);
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ThreadState{new_id()});
  return *static_cast<ThreadState*>(pthread_getspecific(key));
}

std::set<Context*>& active_contexts() { return immortal<std::set<Context*>>(); }

std::shared_ptr<Context> top_context() {
  const auto& stack = this_thread().contexts;
  return stack.empty() ? nullptr : stack.back();
}

std::shared_ptr<Context> current_context() {
  std::shared_ptr<Context> context = top_context();
  require(context, CUDA_ERROR_INVALID_CONTEXT);
  context->check();
  return context;
}

std::shared_ptr<Context> context_at(CUcontext handle) {
  auto context = lookup<Context>(handle, CUDA_ERROR_INVALID_CONTEXT);
  context->check();
  return context;
}

std::shared_ptr<Context> context_or_current(CUcontext handle) {
  return handle == nullptr ? current_context() : context_at(handle);
}

uint64_t new_id() {
  static uint64_t last = 0;
  return ++last;
}

}  // namespace softgpu::driver
