#include "device/settings.h"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace example {

static std::string_view value_of(const char* variable) {
  const char* const value = std::getenv(variable);
  return value ? value : "";
}

[[noreturn]] static void refuse(const char* variable, const std::string& wanted) {
  std::fprintf(stderr, "%s is \"%s\"; give %s\n", variable, std::getenv(variable), wanted.c_str());
  std::_Exit(2);
}

std::string_view setting(const char* variable, std::initializer_list<const char*> choices) {
  const std::string_view value = value_of(variable);
  std::string all = "one of:";
  for (const char* choice : choices) {
    if (value.empty() || value == choice) return choice;
    all.append(" ").append(choice);
  }
  refuse(variable, all);
}

uint64_t limit_setting(const char* variable) {
  const std::string_view value = value_of(variable);
  if (value.empty()) return UINT64_MAX;
  uint32_t mib;
  const auto [unit, error] = std::from_chars(value.data(), value.data() + value.size(), mib);
  if (error != std::errc() || std::string_view(unit) != "M") refuse(variable, "MiB, such as 128M");
  return uint64_t(mib) << 20;
}

}  // namespace example
