# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS heddle heddle_library EXPORT heddle-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/heddle TYPE INCLUDE)
set(manual_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/heddle)
install(FILES README.md DESTINATION ${manual_folder})
install(DIRECTORY docs examples DESTINATION ${manual_folder} PATTERN build EXCLUDE)

# A program that is written for one release keeps working in every later one.
write_basic_package_version_file(heddle-config-version.cmake VERSION ${PROJECT_VERSION} COMPATIBILITY AnyNewerVersion)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/heddle)
install(EXPORT heddle-targets NAMESPACE heddle:: DESTINATION ${package_folder})
install(FILES cmake/heddle-config.cmake cmake/heddle-add-kernel.cmake ${PROJECT_BINARY_DIR}/heddle-config-version.cmake
        DESTINATION ${package_folder})

# The paths start from the file itself, so they hold under `--prefix` and after a move.
set(summary "Compiles GPU kernel graphs to AMDGPU code objects and PTX")
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/heddle.pc.in heddle.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/heddle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
  set(CPACK_PACKAGE_CONTACT "The Heddle maintainers")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${summary})
  set(CPACK_PACKAGE_DESCRIPTION "The heddle command, the C++20 library with its headers, and the manual.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                  WORLD_READ WORLD_EXECUTE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # The library is static, so a program links these too. A GPU's driver is opened only when it is asked for.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfmt-dev, libyaml-cpp-dev, libz3-dev, pkgconf | pkg-config")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++, libamdhip64-dev")
  set(CPACK_SOURCE_GENERATOR TXZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "^${PROJECT_SOURCE_DIR}/build")
  include(CPack)
endif()
