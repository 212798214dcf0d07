# ONNX Runtime loads this library. Its headers are all that it needs of ONNX Runtime.
find_path(DUNNAGE_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
          HINTS $ENV{DUNNAGE_ONNXRUNTIME}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT DUNNAGE_ONNXRUNTIME_INCLUDE_DIR)
  if(NOT "$ENV{DUNNAGE_ONNXRUNTIME}" STREQUAL "")
    message(FATAL_ERROR "DUNNAGE_ONNXRUNTIME is $ENV{DUNNAGE_ONNXRUNTIME}, but include/ there "
                        "lacks the headers of ONNX Runtime 1.24 or later")
  endif()
  message(STATUS "ONNX Runtime's headers were not found, so its provider is not built")
  return()
endif()
file(STRINGS ${DUNNAGE_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h version
     REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
if(version LESS 24)
  message(WARNING "The headers of ONNX Runtime 1.${version} are too old for its provider")
  return()
endif()

find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(dunnage_onnxruntime MODULE ${sources})
target_include_directories(dunnage_onnxruntime SYSTEM PRIVATE ${DUNNAGE_ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(dunnage_onnxruntime PRIVATE dunnage_static Threads::Threads)
# It stays loaded, since a value may outlive the registration and still has to be freed.
target_link_options(dunnage_onnxruntime PRIVATE
                    LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:-z,nodelete)

if(TARGET dunnage_python)
  get_target_property(package dunnage_python LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(dunnage_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(dunnage_python dunnage_onnxruntime)
endif()
if(SKBUILD)
  install(TARGETS dunnage_onnxruntime LIBRARY DESTINATION dunnage COMPONENT python)
elseif(DUNNAGE_INSTALL)
  include(GNUInstallDirs)
  install(TARGETS dunnage_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT provider)
endif()
