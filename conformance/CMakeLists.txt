find_package(GTest CONFIG REQUIRED)

ferry_find_sources()
ferry_library(conformance ${sources})
target_link_libraries(ferry_conformance PUBLIC ferry::fakes GTest::gtest)
# The cases spend their time in the runtime, so only their compile time counts.
target_compile_options(ferry_conformance PRIVATE -O1)
