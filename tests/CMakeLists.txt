pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Tests reach inside the library, so they take its private include paths.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
list(FILTER support_sources EXCLUDE REGEX ${DUNNAGE_FOREIGN_SOURCES})
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .
                           $<TARGET_PROPERTY:dunnage_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(test_support PUBLIC dunnage_internal PkgConfig::CMOCKA m)
if(WIN32)
  target_compile_options(test_support PUBLIC
                         "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/support/libc_windows.h")
  target_link_options(test_support PUBLIC LINKER:--stack,8388608)
endif()

# tests/LAYER/test_NAME.c becomes the program and the test LAYER_NAME.
file(GLOB_RECURSE tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS test_*.c)
list(FILTER tests EXCLUDE REGEX ${DUNNAGE_FOREIGN_SOURCES})
if(WIN32) # failures/faults.c wraps the calls of POSIX.
  list(REMOVE_ITEM tests failures/test_each.c cache/test_model.c)
endif()
foreach(source ${tests})
  string(REGEX REPLACE "test_([^/]*)\\.c$" "\\1" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

# The tests of moves try each instruction set themselves; those of the compute kernels are run again.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(lower_float_levels portable avx2)
  set(lower_integer_levels portable avx2 avx2_vnni avx512)
else()
  set(lower_integer_levels portable)
endif()
foreach(isa ${lower_float_levels})
  foreach(name backend_cpu_compute_routes ops_attention ops_conv ops_matmul ops_pool ops_reduce)
    add_test(NAME ${name}_${isa} COMMAND ${name})
    set_tests_properties(${name}_${isa} PROPERTIES TIMEOUT 600
                         ENVIRONMENT "DUNNAGE_CPU_ISA=${isa};DUNNAGE_TEST_DEVICES=cpu")
  endforeach()
endforeach()

foreach(isa ${lower_integer_levels})
  foreach(name ops_integer_products ops_packed)
    add_test(NAME ${name}_${isa} COMMAND ${name})
    set_tests_properties(${name}_${isa} PROPERTIES TIMEOUT 600
                         ENVIRONMENT "DUNNAGE_CPU_ISA=${isa};DUNNAGE_TEST_DEVICES=cpu")
  endforeach()
endforeach()

# Every kind of job, graphs, models and the planner again, on small stacks.
if(NOT CMAKE_C_FLAGS_RELEASE MATCHES "sanitize" AND NOT WIN32)
  foreach(name backend_random_moves ops_attention ops_conv ops_matmul ops_movement ops_packed
               ops_pool ops_reduce ops_integer_products graph_programs formats_model plan_solve cache_cache)
    add_executable(${name}_small_stack $<TARGET_OBJECTS:${name}> small_stack.c)
    target_link_libraries(${name}_small_stack PRIVATE test_support)
    target_link_options(${name}_small_stack PRIVATE
                        LINKER:--wrap=main LINKER:--wrap=pthread_attr_setstacksize)
    add_test(NAME ${name}_small_stack COMMAND ${name}_small_stack)
    set_tests_properties(${name}_small_stack PROPERTIES TIMEOUT 600
                         ENVIRONMENT DUNNAGE_TEST_DEVICES=cpu)
  endforeach()
endif()

# The linker routes these calls through failures/faults.c, which makes them fail.
if(NOT WIN32)
  foreach(name failures_each cache_model)
    target_sources(${name} PRIVATE failures/faults.c)
    foreach(call malloc calloc aligned_alloc strdup strndup realloc free mmap pthread_create
                 dn_pages_map dn_pages_unmap dn_vk_load_device_table)
      target_link_options(${name} PRIVATE LINKER:--wrap=${call})
    endforeach()
  endforeach()
  target_sources(failures_each PRIVATE failures/budget.c failures/decoder.c failures/engine.c
                 failures/narrow.c)
  dunnage_target_shaders(failures_each shaders/increment.comp)
endif()

target_link_options(base_workspace PRIVATE LINKER:--wrap=dn_aligned_allocate)

target_sources(graph_random_budgets PRIVATE graph/meter.c graph/random_network.c)

# Likewise, so that the model test can take a hazard rule away.
target_sources(model_order PRIVATE model/program.c model/order_checker.c)
target_link_options(model_order PRIVATE LINKER:--wrap=dn_hazards_find)

dunnage_target_shaders(backend_vulkan_specialise shaders/folding.comp)
dunnage_target_shaders(backend_vulkan_push_constants shaders/addresses.comp shaders/table.comp)
dunnage_target_shaders(runtime_kernels shaders/bindings.comp shaders/views.comp)
dunnage_target_shaders(graph_split_kernels shaders/blur.comp)
dunnage_target_shaders(cache_kernels shaders/paged.comp)
dunnage_target_shaders(runtime_grids shaders/grid.comp)
dunnage_target_shaders(runtime_images shaders/resample.comp)

# These examples check their own results.
if(DUNNAGE_EXAMPLES)
  foreach(name explicit_movement implicit_movement diamond hazards kernel)
    foreach(device cpu vulkan)
      add_test(NAME example_${name}_${device} COMMAND example_${name} ${device})
    endforeach()
  endforeach()
  add_test(NAME example_picture COMMAND example_picture cpu)
  set_tests_properties(example_picture PROPERTIES PASS_REGULAR_EXPRESSION "R: 255   0   0  10")
  add_test(NAME example_resnet50 COMMAND example_resnet50 cpu)
  set_tests_properties(example_resnet50 PROPERTIES
                       PASS_REGULAR_EXPRESSION "top class +400 .* 5218304 bytes, proven optimal")
  add_test(NAME example_adopt COMMAND example_adopt)

  # An application's own calls to Vulkan must survive linking the static library.
  if(DUNNAGE_SEAL)
    find_package(Vulkan REQUIRED)
    add_executable(example_adopt_static ${PROJECT_SOURCE_DIR}/examples/adopt.c)
    target_link_libraries(example_adopt_static PRIVATE dunnage_static Vulkan::Vulkan)
    add_test(NAME example_adopt_static COMMAND example_adopt_static)
  endif()
endif()

# Preloaded into the command by cli/test_out_of_memory.py.
if(NOT WIN32)
  add_library(failing_malloc MODULE cli/failing_malloc.c)
  set_target_properties(failing_malloc PROPERTIES C_VISIBILITY_PRESET default)
endif()

# Emulating another processor makes a test many times slower.
if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES "qemu")
  get_directory_property(all_tests TESTS)
  set_tests_properties(${all_tests} PROPERTIES TIMEOUT 6000)
endif()
