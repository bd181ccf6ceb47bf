find_package(Threads REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(tl-expected CONFIG REQUIRED)

ferry_find_sources()
ferry_library(core ${sources})
# Merging the moves of small fields stalls store forwarding, which costs a small call a fifth.
target_compile_options(ferry_core PRIVATE -fno-tree-slp-vectorize)
target_link_libraries(ferry_core PUBLIC fmt::fmt tl::expected Threads::Threads ${CMAKE_DL_LIBS})
