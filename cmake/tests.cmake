# One program for each tests/c/test_*.c. They link the library's objects, internal names included.
if(NOT CMOCKA_LIBRARY)
  message(FATAL_ERROR "cmocka was not found. Install it (apt install libcmocka-dev), "
                      "or configure with -DADJIT_BUILD_TESTS=OFF")
endif()
enable_testing()

add_library(adjit_internal STATIC)
target_link_libraries(adjit_internal PUBLIC adjit_objects)
file(GLOB helper_sources CONFIGURE_DEPENDS tests/c/helpers/*.c)
add_library(test_helpers STATIC ${helper_sources})
target_link_libraries(test_helpers PUBLIC adjit_internal ${CMOCKA_LIBRARY})

set(ADJIT_TEST_CACHE "" CACHE STRING "A cache of kernels for the tests, instead of an empty one")
if(ADJIT_TEST_CACHE)
  set(test_cache ${ADJIT_TEST_CACHE})
else()
  set(test_cache ${PROJECT_BINARY_DIR}/test-cache)
  add_test(NAME empty_the_cache COMMAND ${CMAKE_COMMAND} -E rm -rf ${test_cache})
  set_tests_properties(empty_the_cache PROPERTIES FIXTURES_SETUP fresh_cache)
endif()

# The remaining arguments are the command.
# With GCC 12's sanitizer, following a loaded library's thread-local storage can crash the leak check.
set(asan_options "ASAN_OPTIONS=intercept_tls_get_addr=0")

function(add_c_test name kind)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
                       ENVIRONMENT "ADJIT_CACHE_DIR=${test_cache};ADJIT_TEST_KIND=${kind};${asan_options}"
                       FIXTURES_REQUIRED fresh_cache
                       SKIP_REGULAR_EXPRESSION "No device ran these tests"
                       TIMEOUT 600)
endfunction()

file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_helpers)

  file(STRINGS ${source} uses_matrix REGEX "run_on_devices")
  if(uses_matrix)
    add_c_test(${name}.cpu cpu ${name})
    add_c_test(${name}.cuda cuda ${name})
  else()
    add_c_test(${name} "" ${name})
  endif()
endforeach()

# Each example fails unless it finds the true values. It runs on a GPU if there is one.
if(ADJIT_BUILD_EXAMPLES)
  add_c_test(example_fit_gravity "" fit_gravity examples/c/pendulum.aj)
  add_c_test(example_fit_curves "" fit_curves examples/c/least_squares.aj)
  add_c_test(example_poisson "" poisson)
endif()

include(tests/driver/cuda.cmake OPTIONAL)

# Without libFuzzer the targets are still compiled, so that they cannot fall behind.
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/fuzz_*.c)
foreach(source IN LISTS fuzz_sources)
  get_filename_component(name ${source} NAME_WE)
  if(ADJIT_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE adjit_internal)
endforeach()

# The benchmark builds its own C when it runs. This target gives clang-tidy the flags for it.
add_library(benchmark_sources OBJECT EXCLUDE_FROM_ALL benchmarks/launch.c benchmarks/peers/by_hand.c)
target_include_directories(benchmark_sources PRIVATE include)
target_compile_options(benchmark_sources PRIVATE -Wno-unused-parameter)
