# A user's project, which .ci/cmake builds with graphmem from each of three places.
cmake_minimum_required(VERSION 3.21)
project(user CXX)
set(CMAKE_CXX_STANDARD 17)

if(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(graphmem GIT_REPOSITORY "${FROM_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(graphmem)
elseif(FROM_DIRECTORY)
  add_subdirectory("${FROM_DIRECTORY}" graphmem)
else()
  find_package(graphmem REQUIRED)
endif()

add_executable(shared user.cc)
target_link_libraries(shared graphmem::graphmem "${OTHER_LIBRARY}")

# Of two definitions a linker may keep the first, so both orders are tried.
add_executable(static_first user.cc)
target_link_libraries(static_first graphmem::graphmem_static "${OTHER_LIBRARY}")
add_executable(static_last user.cc)
target_link_libraries(static_last "${OTHER_LIBRARY}" graphmem::graphmem_static)
