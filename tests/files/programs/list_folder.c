// list_folder readdir|shared|nftw keep|move: lists the folder "in", and may move each file to "done". After
// files 10, 1500 and 2500 it waits for a line. With "shared", a child has the folder open too.
#define _GNU_SOURCE
#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char seen[10000];
static int count, repeats, moves;

static void take(const char* name) {
  char from[300], to[300];
  repeats += seen[(int)strtol(name, NULL, 10)]++;
  snprintf(from, sizeof from, "in/%s", name);
  snprintf(to, sizeof to, "done/%s", name);
  if (moves && rename(from, to) != 0) exit(2);
  ++count;
  if (count != 10 && count != 1500 && count != 2500) return;
  printf("at %d\n", count);
  fflush(stdout);
  for (char byte = 0; byte != '\n' && read(0, &byte, 1) == 1;) continue;
}

static int visit(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status;
  if (kind == FTW_F) take(path + place->base);
  return 0;
}

static void start_idle_child(void) {
  int ends[2];
  if (pipe(ends) != 0 || fork() != 0) return;
  close(ends[1]);
  _exit((int)read(ends[0], ends, 1));
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  moves = strcmp(argv[2], "move") == 0;
  if (strcmp(argv[1], "nftw") == 0) {
    nftw("in", visit, 4, FTW_PHYS);
  } else {
    DIR* folder = opendir("in");
    for (const struct dirent* entry; (entry = readdir(folder));) {
      if (entry->d_name[0] == '.') continue;
      if (count == 0 && strcmp(argv[1], "shared") == 0) start_idle_child();
      take(entry->d_name);
    }
    closedir(folder);
  }
  printf("listed %d, %d twice\n", count, repeats);
  return 0;
}
