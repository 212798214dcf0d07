# Links an object library, and what it uses of any archives that follow, into the one file `object`,
# in which only the symbols that match `pattern` stay global.
function(dunnage_seal object pattern library)
  # Symbols can be made local only in machine code, and only if they are defined.
  set_target_properties(${library} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_compile_options(${library} PRIVATE -fno-lto -fno-common)
  # Sections stay apart, so that --gc-sections can still drop what a program does not use.
  target_compile_options(${library} PRIVATE -ffunction-sections -fdata-sections)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r --unique -o ${object}.open $<TARGET_OBJECTS:${library}> ${ARGN}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=${pattern} ${object}.open ${object}
    DEPENDS ${library} $<TARGET_OBJECTS:${library}> ${ARGN}
    BYPRODUCTS ${object}.open
    COMMENT "Sealing ${object}"
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()
