# Each example is one file, and links the shared library as a user's program would.
file(GLOB sources CONFIGURE_DEPENDS *.c)
if(MINGW) # Its C library lacks C11's timespec_get.
  list(FILTER sources EXCLUDE REGEX "/llama\\.c$")
endif()
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE dunnage::dunnage m)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

dunnage_target_shaders(example_kernel kernel.comp)

# This one is a Vulkan application of its own.
find_package(Vulkan REQUIRED)
target_link_libraries(example_adopt PRIVATE Vulkan::Vulkan)

if(MINGW) # There clock_gettime comes with the threads.
  target_link_libraries(example_resnet50 PRIVATE pthread)
endif()
