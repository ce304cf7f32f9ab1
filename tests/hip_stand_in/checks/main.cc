#include <signal.h>
#include <sys/wait.h>

#include <string>

#include "harness.h"

static bool holds(const Case& one) {
  int ends[2], status;
  EXPECT(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    alarm(60);
    one.body();
    _exit(0);
  }
  close(ends[1]);
  std::string said;
  for (char byte; read(ends[0], &byte, 1) == 1;) said += byte;
  close(ends[0]);
  EXPECT(waitpid(child, &status, 0) == child);
  const bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
  const bool passed = one.report ? aborted && said.find(one.report) != said.npos : status == 0;
  std::printf("check %s ... %s\n%s", one.name, passed ? "ok" : "FAILED",
              passed ? "" : said.c_str());
  std::fflush(stdout);
  return passed;
}

int main() {
  size_t failed = 0;
  for (const Case& one : all_cases) failed += !holds(one);
  std::printf("stand-in checks: %zu passed; %zu failed\n", all_cases.size() - failed, failed);
  return failed > 0;
}
