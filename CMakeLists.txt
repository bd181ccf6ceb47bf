cmake_minimum_required(VERSION 3.22)
project(ferry VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "A device and RPC runtime")

option(FERRY_TOOLS "Build the ferry program, the conformance suites and the benchmarks" ON)
option(FERRY_TESTS "Build Ferry's own tests" ${PROJECT_IS_TOP_LEVEL})
option(FERRY_WERROR "Treat warnings as errors" OFF)
set(FERRY_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=")

include(cmake/settings.cmake)

add_subdirectory(core)
add_subdirectory(fakes)
if(FERRY_TOOLS OR FERRY_TESTS)
  add_subdirectory(conformance)
endif()
if(FERRY_TOOLS)
  add_subdirectory(bench)
endif()
add_subdirectory(cli)
