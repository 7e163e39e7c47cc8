/* A library that takes locks, as the driver does. */
#include <pthread.h>

__attribute__((visibility("default"))) int take_mutex(pthread_mutex_t* mutex) {
  return pthread_mutex_lock(mutex);
}
__attribute__((visibility("default"))) int release_mutex(pthread_mutex_t* mutex) {
  return pthread_mutex_unlock(mutex);
}
__attribute__((visibility("default"))) int try_to_write(pthread_rwlock_t* lock) {
  return pthread_rwlock_trywrlock(lock);
}
