# `cpack` makes one Debian package of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_STRIP_FILES TRUE)
set(CPACK_PACKAGE_CONTACT "The sa2a maintainers")
set(CPACK_PACKAGE_DESCRIPTION "\
Each rank streams chunks of any size to a few others and receives theirs in order.
This package has the libraries, their headers, the programs and the manual.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS TRUE)
# With these, packages that link the library come to depend on this one, and ldconfig is run.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS TRUE)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# UCX is loaded at run time, so dpkg-shlibdeps does not see it.
if(SA2A_UCX_FOUND)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libucx0 (>= 1.13)")
endif()
# A launcher, and what the static library is linked with.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin, libhwloc-dev, libibverbs-dev, libpmix-dev")

include(CPack)
