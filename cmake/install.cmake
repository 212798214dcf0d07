# What `cmake --install` gives. Nothing in it names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(cmake/licences.cmake)

install(TARGETS dunnage_shared dunnage_static EXPORT dunnage
        RUNTIME COMPONENT runtime
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        ARCHIVE COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/dunnage TYPE INCLUDE COMPONENT development PATTERN tools.h EXCLUDE)
if(DUNNAGE_CLI)
  install(TARGETS dunnage_cli COMPONENT cli)
endif()
dunnage_install_licences(licences ${CMAKE_INSTALL_DOCDIR}/licences jansson nanopb volk zlib)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/dunnage)
write_basic_package_version_file(dunnage-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT dunnage NAMESPACE dunnage:: FILE dunnage-targets.cmake DESTINATION ${package}
        COMPONENT development)
install(FILES cmake/dunnage-config.cmake ${PROJECT_BINARY_DIR}/dunnage-config-version.cmake
        DESTINATION ${package} COMPONENT development)

# pkg-config is told the folders from where its file lies, and what the static library links.
set(pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${pkgconfig} OUTPUT_VARIABLE prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pkgconfig}
           OUTPUT_VARIABLE includedir)
get_target_property(needed dunnage_static LINK_LIBRARIES)
list(TRANSFORM needed REPLACE "^([a-z]+)$" "-l\\1")
list(TRANSFORM needed REPLACE "^Threads::Threads$" "-pthread")
list(JOIN needed " " needed)
configure_file(cmake/dunnage.pc.in dunnage.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dunnage.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)
