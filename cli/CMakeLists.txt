# Jansson comes with the library.
set(libraries libjpeg libpng)
if(SKBUILD OR WIN32)
  # Such a build goes to machines that lack these, so it takes along any static ones.
  list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
  list(APPEND libraries zlib)
endif()
pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET ${libraries})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX ${DUNNAGE_FOREIGN_SOURCES})
include(${PROJECT_SOURCE_DIR}/cmake/texts.cmake)
file(GLOB_RECURSE texts CONFIGURE_DEPENDS *.css *.html *.js)
dunnage_embed_texts(text_sources ${texts})

add_executable(dunnage_cli ${sources} ${text_sources})
target_include_directories(dunnage_cli PRIVATE .)
target_include_directories(dunnage_cli SYSTEM PRIVATE ${DUNNAGE_JANSSON_INCLUDE_DIR})
target_link_libraries(dunnage_cli PRIVATE dunnage_internal PkgConfig::CLI_LIBRARIES m)
if(WIN32)
  target_link_options(dunnage_cli PRIVATE -municode LINKER:--stack,8388608)
endif()
set_target_properties(dunnage_cli PROPERTIES OUTPUT_NAME dunnage
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
