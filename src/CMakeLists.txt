include(${PROJECT_SOURCE_DIR}/cmake/shaders.cmake)

find_package(Threads REQUIRED)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include REQUIRED)
find_path(VOLK_INCLUDE_DIR volk.c HINTS $ENV{VULKAN_SDK}/include PATH_SUFFIXES volk REQUIRED)
find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# Kernels for one instruction set say so in their name, and are chosen at run time.
file(GLOB_RECURSE avx2_sources *_avx2.c)
file(GLOB_RECURSE avx512_sources *_avx512.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set_property(SOURCE ${avx2_sources} PROPERTY COMPILE_OPTIONS ${avx2})
  set_property(SOURCE ${avx512_sources} PROPERTY COMPILE_OPTIONS
               ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
else()
  list(FILTER sources EXCLUDE REGEX "_avx(2|512)\\.c$")
endif()
set_property(SOURCE base/version.c PROPERTY COMPILE_DEFINITIONS DN_VERSION="${PROJECT_VERSION}")

# volk names its variables after Vulkan's functions. Hidden or not, in the static library they would
# take the place of those functions for an application, so they are given other symbols.
file(STRINGS ${VOLK_INCLUDE_DIR}/volk.h volk_declarations REGEX "^extern PFN_vk|^[a-zA-Z].* volk[A-Z]")
string(REGEX MATCHALL " (vk|volk)[A-Z][A-Za-z0-9]*" volk_names "${volk_declarations}")
list(TRANSFORM volk_names REPLACE " (.+)" "#pragma redefine_extname \\1 dn_\\1\n")
string(JOIN "" volk_symbols ${volk_names})
file(CONFIGURE OUTPUT generated/volk_symbols.h CONTENT "${volk_symbols}")

dunnage_embed_shaders(backend/vulkan/shaders shader_sources)

add_library(dunnage_objects OBJECT ${sources} ${shader_sources})
target_include_directories(dunnage_objects PUBLIC
                           ${PROJECT_SOURCE_DIR}/include . ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(dunnage_objects SYSTEM PUBLIC
                           ${VULKAN_INCLUDE_DIR} ${VOLK_INCLUDE_DIR} ${NANOPB_INCLUDE_DIR})

add_library(dunnage_static STATIC $<TARGET_OBJECTS:dunnage_objects>)
add_library(dunnage SHARED $<TARGET_OBJECTS:dunnage_objects>)
foreach(library dunnage dunnage_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${NANOPB_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME dunnage)
  add_library(dunnage::${library} ALIAS ${library})
endforeach()

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/dunnage.map)
set_target_properties(dunnage PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${version_script})
target_link_options(dunnage PRIVATE LINKER:--version-script=${version_script})
