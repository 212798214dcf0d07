cmake_minimum_required(VERSION 3.22)
project(engine LANGUAGES CXX)
find_package(dunnage 0.1 REQUIRED)
find_package(Vulkan REQUIRED)

add_custom_command(
  OUTPUT vote.inc DEPENDS vote.comp
  COMMAND Vulkan::glslc --target-env=vulkan1.2 -mfmt=c -o vote.inc
          -I $<TARGET_PROPERTY:dunnage::dunnage,INTERFACE_INCLUDE_DIRECTORIES>
          ${CMAKE_CURRENT_SOURCE_DIR}/vote.comp)

add_executable(engine engine.cpp vote.inc)
target_compile_features(engine PRIVATE cxx_std_17)
target_compile_options(engine PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_include_directories(engine PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(engine PRIVATE dunnage::dunnage_static Vulkan::Vulkan)
