# Gives dunnage::dunnage, the shared library, and dunnage::dunnage_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/dunnage-targets.cmake)
