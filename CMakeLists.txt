cmake_minimum_required(VERSION 3.22)
project(dunnage VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "The tensor data layer for GPU inference")

option(DUNNAGE_CLI "Build the dunnage command" ${PROJECT_IS_TOP_LEVEL})
option(DUNNAGE_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(DUNNAGE_PYTHON "Build the Python module" OFF)
option(DUNNAGE_TESTS "Build the tests" OFF)
option(DUNNAGE_FUZZ "Build the libFuzzer targets; see the fuzz preset" OFF)
option(DUNNAGE_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Contraction is off so that a multiply and an add round twice on every compiler and processor.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -ffp-contract=off $<$<BOOL:${DUNNAGE_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)

find_package(PkgConfig)

add_subdirectory(src)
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
if(DUNNAGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(DUNNAGE_TESTS OR DUNNAGE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
