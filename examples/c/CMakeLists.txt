cmake_minimum_required(VERSION 3.16)
project(graphmem_example C)

find_package(graphmem 0.1 REQUIRED)

add_executable(plan plan.c)
target_link_libraries(plan graphmem::graphmem)

add_executable(plan_static plan.c)
target_link_libraries(plan_static graphmem::graphmem_static)
