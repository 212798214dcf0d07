find_program(GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin REQUIRED)

# Compiles each NAME.comp in `folder` into a `dn_shader_NAME`, declared in generated/shaders.h, and
# sets `result` to the sources to build.
function(dunnage_embed_shaders folder result)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(GLOB shaders CONFIGURE_DEPENDS ${folder}/*.comp)
  set(declarations "#pragma once\n#include \"backend/vulkan/kernels/kernels.h\"\n")
  foreach(shader ${shaders})
    get_filename_component(name ${shader} NAME_WE)
    set(words ${generated}/${name}.inc)
    # Not optimised: drivers do that, and inlining here only gives them more to read.
    add_custom_command(
      OUTPUT ${words}
      COMMAND ${GLSLC} --target-env=vulkan1.2 -Werror -mfmt=c -I ${PROJECT_SOURCE_DIR}/include
              -MD -MF ${words}.d -o ${words} ${shader}
      DEPENDS ${shader}
      DEPFILE ${words}.d
      COMMENT "Compiling shader ${name}")
    file(CONFIGURE OUTPUT ${generated}/${name}.c CONTENT [[
#include "shaders.h"
static const uint32_t code[] =
#include "${name}.inc"
;
const dn_vk_shader dn_shader_${name} = {"${name}", code, sizeof code};
]])
    set_property(SOURCE ${generated}/${name}.c PROPERTY OBJECT_DEPENDS ${words})
    string(APPEND declarations "extern const dn_vk_shader dn_shader_${name};\n")
    list(APPEND sources_made ${generated}/${name}.c)
  endforeach()
  file(CONFIGURE OUTPUT ${generated}/shaders.h CONTENT "${declarations}")
  set(${result} ${sources_made} PARENT_SCOPE)
endfunction()
