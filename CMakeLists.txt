cmake_minimum_required(VERSION 3.22)
project(dunnage VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "The tensor data layer for GPU inference")

option(DUNNAGE_CLI "Build the dunnage command" ${PROJECT_IS_TOP_LEVEL})
option(DUNNAGE_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(DUNNAGE_INSTALL "Install the libraries, the headers and the command" ${PROJECT_IS_TOP_LEVEL})
option(DUNNAGE_PYTHON "Build the Python module" OFF)
option(DUNNAGE_PROVIDER "Build ONNX Runtime's provider, if its headers are found"
       ${PROJECT_IS_TOP_LEVEL})
option(DUNNAGE_TESTS "Build the tests" OFF)
option(DUNNAGE_FUZZ "Build the libFuzzer targets; see the fuzz preset" OFF)
option(DUNNAGE_WERROR "Treat warnings as errors" OFF)

# Both need GNU's tools, or ones like them, and are on where those are.
include(CMakeDependentOption)
include(CheckLinkerFlag)
check_linker_flag(C LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/dunnage.map
                  DUNNAGE_LINKER_TAKES_SCRIPT)
cmake_dependent_option(DUNNAGE_VERSION_SCRIPT "Export only the API from the shared library" ON
                       DUNNAGE_LINKER_TAKES_SCRIPT OFF)
cmake_dependent_option(DUNNAGE_SEAL "Leave only the API global in the static library" ON
                       "CMAKE_EXECUTABLE_FORMAT STREQUAL ELF;CMAKE_OBJCOPY" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes $<$<BOOL:${DUNNAGE_WERROR}>:-Werror>)
# A switch over a table's rows has no default, so that a forgotten row does not compile.
add_compile_options(-Werror=switch -Werror=implicit-function-declaration)
# Results are exact, so a multiply and an add round twice, whatever flags a parent project has.
add_compile_options(-fno-fast-math -ffp-contract=off)
# With glibc and musl this shows POSIX, and the few things of Linux's that are used where they exist.
add_compile_definitions(_GNU_SOURCE)

# Of the files NAME_posix.c and NAME_windows.c, those that this build leaves out.
set(DUNNAGE_FOREIGN_SOURCES "_windows\\.c$")
if(WIN32)
  set(DUNNAGE_FOREIGN_SOURCES "_posix\\.c$")
  add_compile_definitions(__USE_MINGW_ANSI_STDIO=1)
  add_compile_options("SHELL:-include ${PROJECT_SOURCE_DIR}/src/base/libc_windows.h")
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # GCC checks formats against Microsoft's printf, which is not the one in use. And it spills
    # vectors as if Windows aligned the stack to more than 16 bytes.
    add_compile_options(-Wno-format -Wa,-muse-unaligned-vector-move)
  endif()
endif()

if(DUNNAGE_CLI OR DUNNAGE_TESTS)
  find_package(PkgConfig REQUIRED)
endif()

add_subdirectory(src)
if(DUNNAGE_TESTS AND CMAKE_C_FLAGS_RELEASE MATCHES "sanitize=address")
  add_library(leak_check OBJECT tests/leak_check.c)
  link_libraries(leak_check)
endif()
if(DUNNAGE_CLI)
  add_subdirectory(cli)
  add_subdirectory(bench)
endif()
if(DUNNAGE_EXAMPLES)
  add_subdirectory(examples)
endif()
if(DUNNAGE_PYTHON)
  add_subdirectory(python)
endif()
if(DUNNAGE_PROVIDER)
  add_subdirectory(provider)
endif()
if(DUNNAGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(DUNNAGE_TESTS OR DUNNAGE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(DUNNAGE_INSTALL)
  include(cmake/install.cmake)
endif()
