cmake_minimum_required(VERSION 3.20)
project(adjit VERSION 0.1.0 LANGUAGES C)

option(ADJIT_BUILD_TESTS "Build the C tests (needs cmocka)" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)

find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB_RECURSE builtin_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/builtins
     builtins/*.aj builtins/*.inc)
list(TRANSFORM builtin_files PREPEND ${PROJECT_SOURCE_DIR}/builtins/ OUTPUT_VARIABLE builtin_paths)
add_custom_command(
  OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded_files.c -DROOT=${PROJECT_SOURCE_DIR}/builtins
          "-DFILES=${builtin_files}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${builtin_paths} cmake/embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.c codegen/*.c cache/*.c runtime/*.c)
add_library(adjit_objects OBJECT ${sources} embedded_files.c)
target_include_directories(adjit_objects PUBLIC include .)
target_include_directories(adjit_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(adjit_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(adjit SHARED)
target_link_libraries(adjit PRIVATE adjit_objects)
target_include_directories(adjit PUBLIC include)

if(ADJIT_BUILD_TESTS)
  enable_testing()
  add_library(adjit_internal STATIC)
  target_link_libraries(adjit_internal PUBLIC adjit_objects)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
  file(GLOB helper_sources CONFIGURE_DEPENDS tests/c/helpers/*.c)
  add_library(test_helpers STATIC ${helper_sources} tests/c/helpers/unit.h)
  set_target_properties(test_helpers PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(test_helpers PUBLIC adjit_internal cmocka)
  foreach(source IN LISTS test_sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_helpers)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endif()
