# bench/NAME.c becomes the program bench_NAME.
file(GLOB sources CONFIGURE_DEPENDS *.c)
if(WIN32) # These call POSIX.
  list(FILTER sources EXCLUDE REGEX "/(queues|transfers)\\.c$")
endif()
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE dunnage_internal m)
endforeach()
