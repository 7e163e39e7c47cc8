// A shape builds some processes, calls meet_the_test(), and then checks that they are as it left them. It
// knows nothing of hkc.
#pragma once

#include <sys/types.h>

#include <functional>

#define CHECK(condition) ((condition) ? (void)0 : shape::failed(#condition, __FILE__, __LINE__))

#define SHAPE(name)                                \
  void name();                                     \
  const bool has_##name = shape::add(#name, name); \
  void name()

namespace shape {

bool add(const char* name, void (*run)()) noexcept;
[[noreturn]] void failed(const char* condition, const char* file, int line);

// The child exits with 0 when `body` returns.
pid_t start(const std::function<void()>& body);
void expect_success(pid_t child);

// Any process but the root: says that it is set up, and waits until the test lets the job go on.
void wait_for_the_test();
// Only says so.
void arrive();
// The root: waits for that many of the others, prints "ready", and answers each line of input with "alive".
void meet_the_test(int others);

}  // namespace shape
