include(${PROJECT_SOURCE_DIR}/cmake/seal.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/shaders.cmake)

find_package(Threads REQUIRED)
find_path(DUNNAGE_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include REQUIRED)
find_path(DUNNAGE_SPIRV_INCLUDE_DIR spirv/unified1/spirv.h HINTS $ENV{VULKAN_SDK}/include REQUIRED)
find_path(DUNNAGE_VOLK_INCLUDE_DIR volk.c HINTS $ENV{VULKAN_SDK}/include PATH_SUFFIXES volk REQUIRED)
find_path(DUNNAGE_NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)
find_path(DUNNAGE_JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_path(DUNNAGE_ZLIB_INCLUDE_DIR zlib.h REQUIRED)
find_library(DUNNAGE_NANOPB_LIBRARY NAMES libprotobuf-nanopb.a protobuf-nanopb REQUIRED)
find_library(DUNNAGE_JANSSON_LIBRARY NAMES libjansson.a jansson REQUIRED)
find_library(DUNNAGE_ZLIB_LIBRARY NAMES libz.a z REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX ${DUNNAGE_FOREIGN_SOURCES})

# Kernels for one instruction set say so in their name, and are chosen at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx2_vnni ${avx2} -mavxvnni)
  set(avx512_vnni ${avx512} -mavx512vnni)
  foreach(level avx2 avx512 avx2_vnni avx512_vnni)
    file(GLOB_RECURSE level_sources *_${level}.c)
    set_property(SOURCE ${level_sources} PROPERTY COMPILE_OPTIONS ${${level}})
  endforeach()
else()
  list(FILTER sources EXCLUDE REGEX "_avx(2|512)(_vnni)?\\.c$")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  file(GLOB_RECURSE level_sources *_dotprod.c)
  set_property(SOURCE ${level_sources} PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # Scheduling before it allocates registers, GCC loads a tile's inputs early and spills sums.
    file(GLOB_RECURSE tiled_sources backend/cpu/kernels/compute/*_portable.c)
    set_property(SOURCE ${tiled_sources} ${level_sources} APPEND PROPERTY COMPILE_OPTIONS
                 -fno-schedule-insns)
  endif()
else()
  list(FILTER sources EXCLUDE REGEX "_dotprod\\.c$")
endif()

dunnage_embed_shaders(backend/vulkan/shaders shader_sources)

add_library(dunnage_objects OBJECT ${sources} ${shader_sources})
target_include_directories(dunnage_objects PUBLIC
                           ${PROJECT_SOURCE_DIR}/include . ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(dunnage_objects SYSTEM PUBLIC ${DUNNAGE_VULKAN_INCLUDE_DIR}
                           ${DUNNAGE_SPIRV_INCLUDE_DIR} ${DUNNAGE_VOLK_INCLUDE_DIR}
                           ${DUNNAGE_NANOPB_INCLUDE_DIR} ${DUNNAGE_JANSSON_INCLUDE_DIR}
                           ${DUNNAGE_ZLIB_INCLUDE_DIR})

# The library runs on threads with 128 KiB of stack, so large buffers belong in base/workspace.h.
# Sanitizers and unoptimised builds make frames several times larger. Windows gives a thread 1 MiB.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT CMAKE_C_FLAGS_RELEASE MATCHES "sanitize" AND NOT WIN32)
  target_compile_options(dunnage_objects PRIVATE -Wframe-larger-than=24576)
endif()

# Debian compiles Jansson's archive for programs, and no shared library can take its one reference to
# `stdin`. So a copy refers to a variable of ours instead.
set(jansson ${DUNNAGE_JANSSON_LIBRARY})
if(jansson MATCHES "\\.a$" AND CMAKE_EXECUTABLE_FORMAT STREQUAL ELF AND CMAKE_OBJCOPY)
  set(jansson ${CMAKE_CURRENT_BINARY_DIR}/libjansson.a)
  execute_process(COMMAND ${CMAKE_OBJCOPY} --preserve-dates --redefine-sym stdin=dn_jansson_stdin
                          ${DUNNAGE_JANSSON_LIBRARY} ${jansson} COMMAND_ERROR_IS_FATAL ANY)
endif()

# These become part of both libraries, except where the system has one only as a shared library.
set(bundled ${DUNNAGE_NANOPB_LIBRARY} ${jansson} ${DUNNAGE_ZLIB_LIBRARY})
set(needed ${bundled})
list(FILTER bundled INCLUDE REGEX "\\.a$")
list(FILTER needed EXCLUDE REGEX "\\.a$")
if(NOT WIN32)
  list(APPEND needed Threads::Threads ${CMAKE_DL_LIBS} m)
endif()

add_library(dunnage_shared SHARED $<TARGET_OBJECTS:dunnage_objects>)
target_link_libraries(dunnage_shared PRIVATE ${bundled} ${needed})
set_target_properties(dunnage_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      OUTPUT_NAME dunnage EXPORT_NAME dunnage)
if(DUNNAGE_VERSION_SCRIPT)
  set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/dunnage.map)
  target_link_options(dunnage_shared PRIVATE LINKER:--version-script=${version_script})
  set_target_properties(dunnage_shared PROPERTIES LINK_DEPENDS ${version_script})
endif()

# An application may have its own volk or one of those, of another version. volk's variables even
# have the names of Vulkan's functions. So the static library shows only the API, as the shared does.
if(DUNNAGE_SEAL)
  dunnage_seal(${CMAKE_CURRENT_BINARY_DIR}/dunnage.o "dunnage_*" dunnage_objects ${bundled})
  add_library(dunnage_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/dunnage.o)
else()
  add_library(dunnage_static STATIC $<TARGET_OBJECTS:dunnage_objects>)
  target_link_libraries(dunnage_static PRIVATE ${bundled})
endif()
target_link_libraries(dunnage_static PRIVATE ${needed})
set_target_properties(dunnage_static PROPERTIES OUTPUT_NAME dunnage LINKER_LANGUAGE C)

# For the clients of tools.h, and for tests: the same objects, with every symbol in reach.
add_library(dunnage_internal STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:dunnage_objects>)
target_link_libraries(dunnage_internal PRIVATE ${bundled} ${needed})

foreach(library dunnage_shared dunnage_static dunnage_internal)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
add_library(dunnage::dunnage ALIAS dunnage_shared)
add_library(dunnage::dunnage_static ALIAS dunnage_static)
