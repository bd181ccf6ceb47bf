ferry_find_sources()
ferry_library(fakes ${sources})
target_link_libraries(ferry_fakes PUBLIC ferry::core)
