# Makes each of the files, NAME.SUFFIX, into `const char cli_text_NAME[]`, and sets `result` to the
# sources to build.
function(dunnage_embed_texts result)
  foreach(text ${ARGN})
    get_filename_component(name ${text} NAME_WE)
    file(READ ${text} digits HEX)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters ${digits})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/generated/${name}.c)
    file(CONFIGURE OUTPUT ${source} CONTENT "const char cli_text_${name}[] = {@characters@0};\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${text})
    list(APPEND sources_made ${source})
  endforeach()
  set(${result} ${sources_made} PARENT_SCOPE)
endfunction()
