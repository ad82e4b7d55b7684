# The shared library `adjit` and the static library `adjit_static`, from one set of objects.
file(GLOB_RECURSE builtin_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/builtins
     builtins/*.aj builtins/*.inc)
list(TRANSFORM builtin_files PREPEND ${PROJECT_SOURCE_DIR}/builtins/ OUTPUT_VARIABLE builtin_paths)
add_custom_command(
  OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded_files.c -DROOT=${PROJECT_SOURCE_DIR}/builtins
          "-DFILES=${builtin_files}" -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${builtin_paths} cmake/embed.cmake
  VERBATIM)

# A bundle's binaries run only with a library from the same sources. Any of them can change the
# generated code or what a launch hands to it, so no one has to remember a version number.
file(GLOB_RECURSE hashed_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     include/*.h builtins/*.aj builtins/*.def builtins/*.inc support/*.[ch] codegen/*.[ch]
     codegen/*.def runtime/*.[ch] runtime/*.def)
list(JOIN hashed_files "\n" hashed_lines)
file(CONFIGURE OUTPUT hashed_files.txt CONTENT "${hashed_lines}")
list(TRANSFORM hashed_files PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT source_hash.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=source_hash.c -DROOT=${PROJECT_SOURCE_DIR}
          -DLIST=hashed_files.txt -P ${PROJECT_SOURCE_DIR}/cmake/source_hash.cmake
  DEPENDS ${hashed_files} ${PROJECT_BINARY_DIR}/hashed_files.txt cmake/source_hash.cmake
  VERBATIM)

set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.c codegen/*.c cache/*.c runtime/*.c)
add_library(adjit_objects OBJECT ${sources} embedded_files.c source_hash.c)
target_include_directories(adjit_objects PUBLIC include .)
target_link_libraries(adjit_objects PUBLIC ${system_libraries})

add_library(adjit SHARED $<TARGET_OBJECTS:adjit_objects>)
target_link_libraries(adjit PRIVATE ${system_libraries})
# The pool's threads outlive a dlclose(), so their code must too.
target_link_options(adjit PRIVATE LINKER:-z,nodelete)
set_target_properties(adjit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# As in the Python package, the header lies beside the library, where `adjit info` looks for it.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

# Hidden visibility does nothing in an archive. Joining the objects first lets the internal names
# become local, so that they cannot collide with a program's own.
add_custom_command(
  OUTPUT adjit_joined.o
  COMMAND ${CMAKE_LINKER} -r -o adjit_joined.o $<TARGET_OBJECTS:adjit_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden adjit_joined.o
  DEPENDS adjit_objects $<TARGET_OBJECTS:adjit_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(adjit_static STATIC adjit_joined.o)
target_link_libraries(adjit_static INTERFACE ${system_libraries})
set_target_properties(adjit_static PROPERTIES OUTPUT_NAME adjit LINKER_LANGUAGE C)

foreach(library adjit adjit_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  add_library(adjit::${library} ALIAS ${library})
endforeach()

# What the Python package needs beside the library, and finds next to it.
add_library(adjit_python MODULE bindings/python/helper/python.c)
target_include_directories(adjit_python PRIVATE include .)
target_link_libraries(adjit_python PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(adjit_python PRIVATE LINKER:-z,nodelete)
add_dependencies(adjit adjit_python)
