// A library to preload, which makes every sync of a process take at least as long as a file says. The variable
// VCAST_BENCH_SYNC_TIME names that file, which holds nanoseconds as one 64-bit integer and may change at any time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

// How often a waiting sync looks whether the time has changed.
#define LOOK_NS 20000000

static const int64_t *sync_ns;

__attribute__((constructor)) static void map_sync_time(void) {
  const char *path = getenv("VCAST_BENCH_SYNC_TIME");
  const int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  sync_ns = mmap(NULL, sizeof *sync_ns, PROT_READ, MAP_SHARED, file, 0);
  if (sync_ns == MAP_FAILED) {
    perror("cannot map the file that VCAST_BENCH_SYNC_TIME names");
    _Exit(1);
  }
  close(file);
}

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void prolong(int64_t began) {
  const int error = errno;
  for (;;) {
    const int64_t left = began + __atomic_load_n(sync_ns, __ATOMIC_RELAXED) - now_ns();
    if (left <= 0) break;
    nanosleep(&(struct timespec){.tv_nsec = left < LOOK_NS ? left : LOOK_NS}, NULL);
  }
  errno = error;
}

// O_SYNC includes the bit of O_DSYNC.
static bool writes_sync(int fd) {
  const int flags = fcntl(fd, F_GETFL);
  return flags >= 0 && flags & O_DSYNC;
}

// Defines `name` as the C library's function, prolonged if `syncs`.
#define SLOW(type, name, parameters, arguments, syncs)            \
  type name parameters {                                          \
    type(*const original) parameters = dlsym(RTLD_NEXT, #name);   \
    const int64_t began = now_ns();                               \
    const type result = original arguments;                       \
    if (result >= 0 && (syncs)) prolong(began);                   \
    return result;                                                \
  }

SLOW(int, fsync, (int fd), (fd), true)
SLOW(int, fdatasync, (int fd), (fd), true)
SLOW(ssize_t, pwrite64, (int fd, const void *bytes, size_t len, off64_t at), (fd, bytes, len, at), writes_sync(fd))
SLOW(ssize_t, pwritev64, (int fd, const struct iovec *parts, int count, off64_t at), (fd, parts, count, at),
     writes_sync(fd))
