# What `cmake --install` puts in a prefix. Nothing there names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The card's code is in an archive of dpacc's, which only the shared library takes in.
set(libraries sa2a)
if(NOT SA2A_WITH_DOCA)
  list(APPEND libraries sa2a_static)
endif()

# Before 2.34, glibc has these as libraries of their own. Everything else is loaded at run time.
set(static_libraries pthread ${CMAKE_DL_LIBS})
target_link_libraries(sa2a_static INTERFACE "$<INSTALL_INTERFACE:${static_libraries}>")

set_target_properties(sa2a PROPERTIES INSTALL_RPATH_USE_LINK_PATH TRUE)
install(TARGETS ${libraries} EXPORT sa2a INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/sa2a TYPE INCLUDE)

# For find_package().
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sa2a)
install(EXPORT sa2a NAMESPACE sa2a:: FILE sa2a-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(sa2a-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/sa2a-config.cmake ${PROJECT_BINARY_DIR}/sa2a-config-version.cmake
  DESTINATION ${package_folder})

# For pkg-config.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE pc_prefix)
cmake_path(APPEND pc_libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
cmake_path(APPEND pc_includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
get_target_property(pc_private sa2a_static INTERFACE_LINK_OPTIONS)
foreach(library IN LISTS static_libraries)
  string(APPEND pc_private " -l${library}")
endforeach()
configure_file(cmake/sa2a.pc.in sa2a.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sa2a.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE from_programs)
foreach(program sa2a-bench sa2a-bfs sa2a-info sa2a-partition sa2a-spmv sa2a-wordcount)
  if(TARGET ${program})
    set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${from_programs})
    set_property(TARGET ${program} PROPERTY INSTALL_RPATH_USE_LINK_PATH TRUE)
    install(TARGETS ${program})
    install(FILES man/${program}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endforeach()

# The parent's own folder has its README.
if(NOT PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_DOCDIR ${CMAKE_INSTALL_DATAROOTDIR}/doc/sa2a)
endif()
install(FILES README.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
# The short examples are projects of their own. The larger ones are there to be read.
install(DIRECTORY examples TYPE DOC REGEX "/examples/(partition/)?CMakeLists\\.txt$" EXCLUDE)
