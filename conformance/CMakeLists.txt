find_package(GTest CONFIG REQUIRED)

ferry_library(
  conformance
  channel_suite.cc
  device_suite.cc
  raw_client.cc
  rpc_call_cases.cc
  rpc_contract.cc
  rpc_refusal_cases.cc
  rpc_tensor_cases.cc
  runner.cc
  subjects.cc
  testing.cc)
target_link_libraries(ferry_conformance PUBLIC ferry::fakes GTest::gtest)
# The cases spend their time in the runtime, so only their compile time counts.
target_compile_options(ferry_conformance PRIVATE -O1)
