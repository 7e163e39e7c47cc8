// A parent and its child wait for the end of the input, and then tell what their environment holds.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char** environ;

static const char* value(const char* name) {
  const char* found = getenv(name);
  return found != NULL ? found : "unset";
}

static int starts_with(const char* text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0;
}

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  const pid_t child = fork();
  if (child == 0) {
    puts("ready");
    while (getchar() != EOF) puts("alive");
  } else {
    waitpid(child, NULL, 0);
  }
  setenv("LATER", "1", 1);
  int count = 0;
  for (char** entry = environ; *entry != NULL; ++entry) {
    count += starts_with(*entry, "OLD=") || starts_with(*entry, "NEW=") || starts_with(*entry, "KEPT=") ||
             starts_with(*entry, "EMPTY=");
  }
  printf("%s: %s, %s, %s, %s; %d entries\n", child == 0 ? "child" : "parent", value("OLD"), value("NEW"),
         value("KEPT"), value("EMPTY"), count);
  return system("echo $OLD") != 0;  // NOLINT(bugprone-command-processor)
}
