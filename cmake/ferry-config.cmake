include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt CONFIG)
find_dependency(tl-expected CONFIG)
find_package(GTest CONFIG QUIET) # only ferry::conformance needs it
include(${CMAKE_CURRENT_LIST_DIR}/ferry-targets.cmake)
