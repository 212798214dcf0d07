pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET jansson libjpeg libpng)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(dunnage_cli ${sources})
target_include_directories(dunnage_cli PRIVATE .)
target_link_libraries(dunnage_cli PRIVATE dunnage_static PkgConfig::CLI_LIBRARIES m)
set_target_properties(dunnage_cli PROPERTIES OUTPUT_NAME dunnage
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
