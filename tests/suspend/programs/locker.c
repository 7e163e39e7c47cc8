/* A library that takes locks, as the driver does. */
#include <pthread.h>

__attribute__((visibility("default"))) int take_mutex(pthread_mutex_t* mutex) {
  return pthread_mutex_lock(mutex);
}
