# Another's project, which knows only the installed adjit.
cmake_minimum_required(VERSION 3.20)
project(outside LANGUAGES C CXX)
find_package(adjit 0.1 REQUIRED)

add_executable(shared fit_gravity.c)
target_link_libraries(shared PRIVATE adjit::adjit m)

add_executable(static fit_gravity.c)
target_link_libraries(static PRIVATE adjit::adjit_static)

add_executable(from_cpp version.cpp)
target_compile_options(from_cpp PRIVATE -std=c++11 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(from_cpp PRIVATE adjit::adjit)
