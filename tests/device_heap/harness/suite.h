// Named tests. A program runs those on its command line, all if there are none, or `--list`s them.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#define EXPECT(condition) ((condition) ? void() : fail(__FILE__, __LINE__, "expected " #condition))

#define TEST(name)                                                \
  void name();                                                    \
  const bool name##_listed = tests().emplace(#name, name).second; \
  void name()

[[noreturn]] inline void fail(const char* file, int line, const char* what) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s:%d: %s\n", file, line, what);
  std::_Exit(1);
}

inline std::map<std::string, void (*)()>& tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

// Where the running program lies, with a trailing slash.
inline std::string program_folder;

inline int run_tests(int argc, char** argv) {
  const std::string program = argv[0];
  program_folder = program.substr(0, program.rfind('/') + 1);
  const auto run = [](const std::string& name) {
    EXPECT(tests().count(name) == 1);
    tests()[name]();
    std::printf("ok %s\n", name.c_str());
    std::fflush(stdout);
  };
  if (argc == 2 && argv[1] == std::string("--list")) {
    for (const auto& test : tests()) std::puts(test.first.c_str());
  } else if (argc == 1) {
    for (const auto& test : tests()) run(test.first);
  } else {
    for (int i = 1; i < argc; ++i) run(argv[i]);
  }
  return 0;
}
