// workloads NAME [ARGUMENT]: prepares, says "ready", waits for a line, and prints how long its work then
// took, by the clock and in CPU time.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

namespace {

void require(bool done) {
  if (!done) std::abort();
}

void shell(const std::string& command) { require(std::system(command.c_str()) == 0); }  // NOLINT

void stream(int fd, size_t piece, size_t total) {
  const std::vector<char> bytes(piece, 'x');
  for (size_t done = 0; done < total; done += piece) require(write(fd, bytes.data(), piece) > 0);
}

std::function<void()> prepare(const std::string& name, const std::string& argument) {
  if (name == "write" || name == "append") {
    const int fd = open("stream", O_WRONLY | O_CREAT | (name == "append" ? O_APPEND : 0), 0644);
    stream(fd, 4096, 4096);
    return [=] { stream(fd, std::stoul(argument), 256 << 20); };
  }
  if (name == "sqlite") {
    const std::string open =
        "python3 -c \"import sqlite3\ndb = sqlite3.connect('db')\ndb.execute('pragma journal_mode=" +
        argument + "')\n";
    shell(open +
          "db.execute('create table t(a)')\ndb.executemany('insert into t values(?)', [('x' * 100,)] * "
          "20000)\ndb.commit()\"");
    return [=] {
      shell(open +
            "for i in range(2000): db.execute('update t set a = ? where rowid = ?', (i, i * 7 + 1)); "
            "db.commit()\"");
    };
  }
  if (name == "unpack") return [=] { shell("tar xf " + argument); };
  if (name == "hold") {
    for (int i = std::stoi(argument); i > 0; --i) stream(creat(std::to_string(i).c_str(), 0644), 100, 100);
  } else {
    stream(creat("large", 0644), 1 << 20, 256 << 20);
  }
  return [] {};
}

double cpu_seconds() {
  double sum = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) sum += time.tv_sec + time.tv_usec / 1e6;
  }
  return sum;
}

}  // namespace

int main(int argc, char** argv) {
  const std::function<void()> work = prepare(argv[1], argc > 2 ? argv[2] : "");
  sync();
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();
  const auto began = std::chrono::steady_clock::now();
  const double cpu_before = cpu_seconds();
  work();
  std::printf("took %f %f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count(),
              cpu_seconds() - cpu_before);
}
