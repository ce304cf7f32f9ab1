// Settings from the environment. A wrong one ends the process, and says what would be right.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace example {

// One of the choices: the first, if the variable is not set.
std::string_view setting(const char* variable, std::initializer_list<const char*> choices);
// Bytes, given as MiB in the form 128M. UINT64_MAX if the variable is not set.
uint64_t limit_setting(const char* variable);

}  // namespace example
