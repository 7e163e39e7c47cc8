// Carries out each line of its input, "VERB ARGUMENT", and answers "result" and a number.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static int await_child(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// With an empty environment, and its output in `output`.
static int spawn(char** arguments, const char* output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output) posix_spawn_file_actions_addopen(&actions, 1, output, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, (char*[]){NULL});
  posix_spawn_file_actions_destroy(&actions);
  return failure ? failure : await_child(child);
}

static int spawn_with_pidfd(char** arguments) {
  int (*spawner)(int*, const char*, void*, void*, char**, char**);
  *(void**)&spawner = dlsym(RTLD_DEFAULT, "pidfd_spawn");
  int pidfd = -1;
  const int failure = spawner(&pidfd, arguments[0], NULL, NULL, arguments, (char*[]){NULL});
  if (failure) return failure;
  const int status = await_child(-1);
  return close(pidfd) ? errno : status;
}

static int fork_and_exec(char** arguments) {
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    execve(arguments[0], arguments, (char*[]){NULL});
    _exit(127);
  }
  return await_child(child);
}

static ssize_t die_in_write(int fd, const char* text, size_t size) {
  const struct rlimit nothing = {0, 0};
  if (write(fd, text, 0) != 0 || setrlimit(RLIMIT_CORE, &nothing) || setrlimit(RLIMIT_FSIZE, &nothing))
    return -1;
  return write(fd, text, size);
}

// `text` is "FILE WORDS". A bar in the words is a newline.
static int append(const char* how, char* text) {
  FILE* file = fopen(strsep(&text, " "), "a");
  if (!file) return errno;
  for (char* bar; (bar = strchr(text, '|'));) *bar = '\n';
  const ssize_t size = strlen(text);
  const struct iovec pieces[] = {{text, 1}, {text + 1, size - 1}};
  ssize_t written = 0;
  if (!strcmp(how, "fwrite")) written = fwrite(text, 1, size, file);
  if (!strcmp(how, "die-in")) written = die_in_write(fileno(file), text, size);
  if (!strcmp(how, "write")) written = write(fileno(file), text, size);
  if (!strcmp(how, "writev")) written = writev(fileno(file), pieces, 2);
  return fclose(file) != 0 || written != size;
}

// How many ways of looking at a folder fail.
static int look_up(const char* path) {
  struct stat status;
  glob_t found;
  char real[4096];
  DIR* folder = opendir(path);
  if (folder) closedir(folder);
  const int matched = glob(path, 0, NULL, &found);
  if (matched == 0) globfree(&found);
  return !folder + !!matched + !!stat(path, &status) + !!lstat(path, &status) + !realpath(path, real) +
         !!fstatat(AT_FDCWD, path, &status, 0) + !!access(path, R_OK) + !!syscall(SYS_stat, path, &status) +
         !!chdir(path);
}

static int obey(const char* verb, char* text);

static void* obey_line(void* line) {
  char* text = line;
  const char* verb = strsep(&text, " ");
  return (void*)(long)obey(verb, text);
}

static int obey_on_small_stack(char* line) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 << 10);
  // Large frames must not reach past it.
  pthread_attr_setguardsize(&attributes, 256 << 10);
  pthread_t thread;
  void* result = NULL;
  const int failure = pthread_create(&thread, &attributes, obey_line, line);
  if (!failure) pthread_join(thread, &result);
  return failure ? failure : (int)(long)result;
}

static int links_after_unlink(const char* path) {
  struct stat status;
  const int fd = open(path, O_RDONLY);
  return unlink(path) || fstat(fd, &status) || close(fd) ? -1 : (int)status.st_nlink;
}

static int count_links(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)path, (void)place;
  return kind == FTW_F ? (int)status->st_nlink : 0;
}

// The count of links of the only file in a folder, as three digits: by nftw(), fts_children() and fts_read().
static int links_in_walks(char* folder) {
  FTS* walk = fts_open((char*[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
  fts_read(walk);
  int digits = 100 * nftw(folder, count_links, 4, FTW_PHYS);
  digits += 10 * fts_children(walk, 0)->fts_statp->st_nlink;
  digits += fts_read(walk)->fts_statp->st_nlink;
  return fts_close(walk) ? -1 : digits;
}

// With a path, makes a file with no name and links it there. Without one, writes at that file's start.
static int use_nameless_file(const char* path) {
  static int fd;
  if (!path) return pwrite(fd, "new", 3, 0) != 3;
  char link[64];
  fd = open(".", O_TMPFILE | O_RDWR, 0644);
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return write(fd, "old", 3) != 3 || linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

// With a path, maps that file's first page, which it makes if need be. Without one, unmaps it.
static char* mapping;
static int map(const char* path) {
  if (!path) return munmap(mapping, 4096);
  const int fd = open(path, O_RDWR | O_CREAT, 0644);
  if (ftruncate(fd, 4096)) return errno;
  mapping = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return close(fd) || mapping == MAP_FAILED;
}

// Each store gives the file a new time, since the page is clean again.
static int store(const char* text) {
  if (msync(mapping, 4096, MS_SYNC)) return errno;
  for (size_t i = 0; text[i]; ++i) ((char*)mapping)[i] = text[i];
  return 0;
}

// A forked child stores once this process has unmapped the file, and a moment has passed.
static int store_in_child(const char* text) {
  int gate[2];
  char nothing;
  if (pipe(gate)) return errno;
  const pid_t child = fork();
  if (child == 0) _exit(close(gate[1]) || read(gate[0], &nothing, 1) || usleep(50000) || store(text));
  return map(NULL) || close(gate[1]) || close(gate[0]) || await_child(child);
}

// With a path, opens that file for writing. Without one, closes it.
static int held_fd;
static int hold(const char* path) { return path ? (held_fd = open(path, O_RDWR)) < 0 : close(held_fd); }

static int write_past_hooks(const char* text) {
  long result = SYS_write;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(held_fd), "S"(text), "d"(strlen(text))
                   : "rcx", "r11", "memory");
  return result < 0;
}

static int obey(const char* verb, char* text) {
  char* shell[] = {"/bin/sh", "-c", text, NULL};
  if (!strcmp(verb, "system")) return system(text);             // NOLINT(bugprone-command-processor)
  if (!strcmp(verb, "popen")) return pclose(popen(text, "w"));  // NOLINT(bugprone-command-processor)
  if (!strcmp(verb, "spawn")) return spawn(shell, NULL);
  if (!strcmp(verb, "vfork")) return fork_and_exec(shell);
  if (!strcmp(verb, "spawn-to-out")) return spawn((char*[]){text, NULL}, "out");
  if (!strcmp(verb, "pidfd-spawn")) return spawn_with_pidfd(shell);
  if (!strcmp(verb, "pidfd-spawn-on-data")) return spawn_with_pidfd((char*[]){text, "data", NULL});
  if (!strcmp(verb, "small-stack")) return obey_on_small_stack(text);
  if (!strcmp(verb, "links-after-unlink")) return links_after_unlink(text);
  if (!strcmp(verb, "links-in-walks")) return links_in_walks(text);
  if (!strcmp(verb, "nameless")) return use_nameless_file(text);
  if (!strcmp(verb, "map")) return map(text);
  if (!strcmp(verb, "store")) return store(text);
  if (!strcmp(verb, "store-in-child")) return store_in_child(text);
  if (!strcmp(verb, "hold")) return hold(text);
  if (!strcmp(verb, "write-past-hooks")) return write_past_hooks(text);
  if (!strcmp(verb, "seteuid")) return seteuid(strtoul(text, NULL, 10)) ? errno : 0;
  if (!strcmp(verb, "setfsuid")) return setfsuid(strtoul(text, NULL, 10)) < 0;
  if (!strcmp(verb, "chroot")) return chroot(text) ? errno : 0;
  if (!strcmp(verb, "clearenv")) return clearenv();
  if (!strcmp(verb, "mkdir")) return mkdir(text, 0755) ? errno : 0;
  if (!strcmp(verb, "look-up")) return look_up(text);
  if (!strcmp(verb, "dlopen")) return !dlopen(text, RTLD_NOW);
  if (!strcmp(verb, "say")) return printf("%s\n", text) < 0 || fflush(stdout);
  return append(verb, text);
}

int main(void) {
  char line[4096];
  fputs("result 0\n", stderr);
  while (fgets(line, sizeof line, stdin)) {
    char* text = line;
    line[strcspn(line, "\n")] = '\0';
    const char* verb = strsep(&text, " ");
    fprintf(stderr, "result %d\n", obey(verb, text));
  }
  return 0;
}
