// Remembers what stat() says of some paths, and for each line of its input tells which of them have changed.
//
//   remember_ids PATH...   A path that starts with + is kept open.
//
// A line "close" closes them all first. A line "twins" lists the names in the working directory and in ../old
// that look like one file. A line "times" compares the ctimes too.
#define _GNU_SOURCE
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { kMost = 16 };

static struct stat walked;

static int visit(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)path, (void)kind, (void)place;
  walked = *status;
  return 1;
}

static int same(const struct stat* a, const struct stat* b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Whether every way of asking gives the identity in `status`.
static int all_agree(char* path, int fd, const struct stat* status) {
  struct stat other;
  struct statx extended;
  if (fd >= 0 && (fstat(fd, &other) != 0 || !same(&other, status))) return 0;
  if (statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &extended) != 0 || extended.stx_ino != status->st_ino ||
      extended.stx_ctime.tv_nsec != status->st_ctim.tv_nsec ||
      makedev(extended.stx_dev_major, extended.stx_dev_minor) != status->st_dev)
    return 0;
  if (nftw(path, visit, 4, FTW_PHYS) != 1 || !same(&walked, status)) return 0;
  FTS* walk = fts_open((char*[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
  int agree = 1;
  for (const FTSENT* entry; (entry = fts_read(walk)) != NULL;) {
    if (entry->fts_level == 0) agree &= same(entry->fts_statp, status);
  }
  fts_close(walk);
  return agree;
}

static void list_twins(void) {
  glob_t names;
  glob("{.,../old,*,../old/*}", GLOB_BRACE, NULL, &names);
  for (size_t i = 0; i < names.gl_pathc; ++i) {
    for (size_t k = 0; k < i; ++k) {
      struct stat a, b;
      if (stat(names.gl_pathv[i], &a) == 0 && stat(names.gl_pathv[k], &b) == 0 && same(&a, &b))
        printf(" %s=%s", names.gl_pathv[i], names.gl_pathv[k]);
    }
  }
  globfree(&names);
}

int main(int argc, char** argv) {
  struct stat known[kMost];
  int fds[kMost];
  if (argc > kMost) return 2;
  for (int i = 1; i < argc; ++i) {
    fds[i] = argv[i][0] == '+' ? open(++argv[i], O_RDONLY) : -1;
    if (stat(argv[i], &known[i]) != 0) return 2;
  }
  char line[32] = "";
  do {
    printf("changed:");
    for (int i = 1; i < argc; ++i) {
      if (strcmp(line, "close\n") == 0 && fds[i] >= 0) close(fds[i]), fds[i] = -1;
      struct stat now;
      if (stat(argv[i], &now) != 0 || !all_agree(argv[i], fds[i], &now)) {
        printf(" %s(unclear)", argv[i]);
      } else if (!same(&now, &known[i])) {
        printf(" %s(%s)", argv[i], now.st_dev != known[i].st_dev ? "device" : "inode");
      } else if (strcmp(line, "times\n") == 0 &&
                 memcmp(&now.st_ctim, &known[i].st_ctim, sizeof now.st_ctim) != 0) {
        printf(" %s(ctime)", argv[i]);
      }
    }
    if (strcmp(line, "twins\n") == 0) list_twins();
    printf("\n");
    fflush(stdout);
  } while (fgets(line, sizeof line, stdin) != NULL);
  return 0;
}
