# A stand-in for NVIDIA's driver, in a folder of its own so that only tests that ask for it get it.
add_library(stand_in_driver SHARED tests/driver/stand_in.c tests/driver/streams.c)
target_include_directories(stand_in_driver PRIVATE include .)
set_target_properties(stand_in_driver PROPERTIES
                      OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
foreach(test test_cuda_driver test_cuda_order)
  target_link_libraries(${test} PRIVATE stand_in_driver)
  # An RPATH, unlike a RUNPATH, wins over a real driver on LD_LIBRARY_PATH.
  target_link_options(${test} PRIVATE LINKER:--disable-new-dtags)
endforeach()

find_path(CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
  target_include_directories(test_cuda_setup SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
