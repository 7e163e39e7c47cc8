#include "hijack/libc/condition_clock.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

namespace hkc::hijack {
namespace {

pthread_cond_t make_condition(int (*initialise)(pthread_cond_t*, const pthread_condattr_t*), clockid_t clock,
                              int sharing = PTHREAD_PROCESS_PRIVATE) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, clock);
  pthread_condattr_setpshared(&attributes, sharing);
  pthread_cond_t condition;
  initialise(&condition, &attributes);
  return condition;
}

TEST(ConditionClock, IsThatOfTheAttributes) {
  const ConditionClock clock_of(pthread_cond_init);
  const pthread_cond_t plain = PTHREAD_COND_INITIALIZER;
  EXPECT_EQ(clock_of.of(plain), CLOCK_REALTIME);
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC}) {
    for (const int sharing : {PTHREAD_PROCESS_PRIVATE, PTHREAD_PROCESS_SHARED})
      EXPECT_EQ(clock_of.of(make_condition(pthread_cond_init, clock, sharing)), clock);
  }
}

TEST(ConditionClock, StaysWhileAThreadWaits) {
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC}) {
    pthread_cond_t condition = make_condition(pthread_cond_init, clock);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    bool looked = false;
    pthread_mutex_lock(&mutex);
    // It gets the mutex only once the test's thread is inside its wait.
    std::thread onlooker([&] {
      pthread_mutex_lock(&mutex);
      EXPECT_EQ(ConditionClock(pthread_cond_init).of(condition), clock);
      looked = true;
      pthread_cond_signal(&condition);
      pthread_mutex_unlock(&mutex);
    });
    while (!looked) pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
    onlooker.join();
  }
}

// A libc that keeps the clock in its last byte, among other bits.
int initialise_otherwise(pthread_cond_t* condition, const pthread_condattr_t* attributes) {
  clockid_t clock = 0;
  pthread_condattr_getclock(attributes, &clock);
  std::memset(condition, 0xff, sizeof *condition);
  if (clock == CLOCK_MONOTONIC) condition->__size[sizeof *condition - 1] ^= 0x10;
  return 0;
}

TEST(ConditionClock, IsFoundInAnotherLayout) {
  const ConditionClock clock_of(initialise_otherwise);
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC})
    EXPECT_EQ(clock_of.of(make_condition(initialise_otherwise, clock)), clock);
}

}  // namespace
}  // namespace hkc::hijack
