find_program(DUNNAGE_GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin REQUIRED)

# Writes the shader's words to a file, as a C initialiser. They are not optimised: drivers do
# that, and inlining here only gives them more to read.
function(dunnage_compile_shader shader words)
  add_custom_command(
    OUTPUT ${words}
    COMMAND ${DUNNAGE_GLSLC} --target-env=vulkan1.2 -Werror -mfmt=c
            -I ${PROJECT_SOURCE_DIR}/include -I ${PROJECT_SOURCE_DIR}/src
            -MD -MF ${words}.d -o ${words} ${shader}
    DEPENDS ${shader}
    DEPFILE ${words}.d
    COMMENT "Compiling ${shader}")
endfunction()

# The same for a shader that Debian 12's glslc cannot compile, from the SPIR-V that
# './dev shaders' has made of it.
function(dunnage_copy_shader shader words)
  cmake_path(GET shader PARENT_PATH folder)
  cmake_path(GET shader STEM name)
  set(spirv ${folder}/generated/${name}.spv)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/words.cmake)
  add_custom_command(
    OUTPUT ${words}
    COMMAND ${CMAKE_COMMAND} -D SPIRV=${spirv} -D WORDS=${words} -P ${script}
    DEPENDS ${spirv} ${script}
    COMMENT "Copying ${spirv}")
endfunction()

# Lets the target's sources include NAME.inc for each of these shaders, given as PATH/NAME.comp.
function(dunnage_target_shaders target)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated/${target})
  file(MAKE_DIRECTORY ${generated})
  foreach(shader ${ARGN})
    get_filename_component(name ${shader} NAME_WE)
    dunnage_compile_shader(${CMAKE_CURRENT_SOURCE_DIR}/${shader} ${generated}/${name}.inc)
    target_sources(${target} PRIVATE ${generated}/${name}.inc)
  endforeach()
  target_include_directories(${target} PRIVATE ${generated})
endfunction()

# Makes a `dn_shader_NAME`, declared in generated/shaders.h, of each NAME.comp in `folder` and in its
# folder cooperative/, and sets `result` to the sources to build.
function(dunnage_embed_shaders folder result)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(GLOB shaders CONFIGURE_DEPENDS ${folder}/*.comp ${folder}/cooperative/*.comp)
  set(declarations "#pragma once\n#include \"backend/vulkan/kernels/kernels.h\"\n")
  foreach(shader ${shaders})
    get_filename_component(name ${shader} NAME_WE)
    set(words ${generated}/${name}.inc)
    if(shader MATCHES "/cooperative/[^/]*$")
      set(cooperative true)
      dunnage_copy_shader(${shader} ${words})
    else()
      set(cooperative false)
      dunnage_compile_shader(${shader} ${words})
    endif()
    file(CONFIGURE OUTPUT ${generated}/${name}.c CONTENT [[
#include "shaders.h"
static const uint32_t code[] =
#include "${name}.inc"
;
const dn_vk_shader dn_shader_${name} = {"${name}", code, sizeof code, ${cooperative}};
]])
    set_property(SOURCE ${generated}/${name}.c PROPERTY OBJECT_DEPENDS ${words})
    string(APPEND declarations "extern const dn_vk_shader dn_shader_${name};\n")
    string(APPEND addresses " &dn_shader_${name},")
    list(APPEND sources_made ${generated}/${name}.c)
  endforeach()
  file(CONFIGURE OUTPUT ${generated}/shaders.h CONTENT
       "${declarations}#define DN_SHADERS${addresses}\n")
  set(${result} ${sources_made} PARENT_SCOPE)
endfunction()
