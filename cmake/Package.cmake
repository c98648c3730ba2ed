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

# These are loaded at run time, so dpkg-shlibdeps does not see them, and the library works without.
# Debian 13 renamed libpmix2.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libpmix2 | libpmix2t64, libhwloc15")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libucx0 (>= 1.13), libibverbs1 (>= 32), ibverbs-providers, openmpi-bin")

include(CPack)
