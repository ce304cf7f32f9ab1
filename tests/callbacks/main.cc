// The C ABI over a runtime's callbacks. The cases are one unit, so that the headers are read once.
#include "harness.h"
//
#include "arguments.cc"
#include "conformance.cc"
#include "contract.cc"
#include "failures.cc"
#include "one_pool.cc"
#include "plans.cc"

int main(int count, char** arguments) {
  if (count < 2) {
    for (const auto& [name, unused] : cases) std::puts(name.c_str());
    return 0;
  }
  HOLDS(cases.count(arguments[1]));
  cases[arguments[1]]();
}
