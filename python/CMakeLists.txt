find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# The package is laid out in the build folder, so that it imports from there as it is.
set(package ${CMAKE_CURRENT_BINARY_DIR}/dunnage)
file(GLOB modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
     dunnage/*.py dunnage/*.pyi dunnage/py.typed)
foreach(module ${modules})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${module})
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${module})
  add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_COMMAND} -E copy ${source} ${copy}
                     DEPENDS ${source})
  list(APPEND copies ${copy})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(dunnage_python MODULE ${sources} ${copies})
target_compile_definitions(dunnage_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(dunnage_python PRIVATE dunnage_internal Python::Module)
target_link_options(dunnage_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(dunnage_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS dunnage_python LIBRARY DESTINATION dunnage COMPONENT python)
  install(TARGETS dunnage_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  include(${PROJECT_SOURCE_DIR}/cmake/licences.cmake)
  dunnage_install_licences(python ${SKBUILD_METADATA_DIR}/licenses
                           jansson libjpeg libpng nanopb volk zlib)
endif()
