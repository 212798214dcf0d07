# Installs, as NAME.txt in `folder`, the licence of each library that a component has linked in. The
# texts are the system's, unless DUNNAGE_LICENCE_NAME gives a file.
function(dunnage_install_licences component folder)
  # Debian's package, and then what other systems call it.
  set(jansson libjansson-dev jansson)
  set(libjpeg libjpeg*-turbo*-dev libjpeg-turbo)
  set(libpng libpng-dev libpng)
  set(nanopb libnanopb-dev nanopb)
  set(volk libvulkan-volk-dev vulkan-volk*)
  set(zlib zlib1g-dev zlib*)
  foreach(name ${ARGN})
    list(POP_FRONT ${name} debian other)
    file(GLOB found /usr/share/doc/${debian}/copyright /usr/share/licenses/${other}/LICENSE*)
    list(PREPEND found ${DUNNAGE_LICENCE_${name}})
    if(found)
      list(GET found 0 text)
      file(REAL_PATH ${text} text)
      install(FILES ${text} DESTINATION ${folder} RENAME ${name}.txt COMPONENT ${component})
    else()
      message(WARNING "The licence of ${name} was not found, and will not be installed. Before you "
                      "pass this build on, set DUNNAGE_LICENCE_${name} to its file.")
    endif()
  endforeach()
endfunction()
