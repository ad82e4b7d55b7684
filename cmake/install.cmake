# The Python package carries its own copy of the library, which C programs may use too. A wheel can
# hold no links, so the file has its soname.
install(PROGRAMS $<TARGET_FILE:adjit> DESTINATION adjit RENAME $<TARGET_SONAME_FILE_NAME:adjit>
        COMPONENT python EXCLUDE_FROM_ALL)
install(FILES include/adjit.h DESTINATION adjit/include COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:adjit_python> DESTINATION adjit COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(TARGETS adjit_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  return()
endif()
# The Makefile installs the package from its own build, which spares it a second one.
install(DIRECTORY bindings/python/adjit DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
        PATTERN __pycache__ EXCLUDE)

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/adjit)

install(FILES include/adjit.h TYPE INCLUDE)
install(TARGETS adjit_command)
install(TARGETS adjit adjit_static EXPORT adjit-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT adjit-targets NAMESPACE adjit:: DESTINATION ${package_folder})
write_basic_package_version_file(adjit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/adjit-config.cmake ${PROJECT_BINARY_DIR}/adjit-config-version.cmake
        DESTINATION ${package_folder})

# Paths are relative to the file, so that `cmake --install --prefix` and a later move both work.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/adjit.pc.in adjit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/adjit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
