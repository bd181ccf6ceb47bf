find_package(Threads REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(tl-expected CONFIG REQUIRED)

ferry_find_sources()
ferry_library(core ${sources})
target_link_libraries(ferry_core PUBLIC fmt::fmt tl::expected Threads::Threads ${CMAKE_DL_LIBS})
