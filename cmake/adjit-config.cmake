# Defines adjit::adjit (shared) and adjit::adjit_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/adjit-targets.cmake)
