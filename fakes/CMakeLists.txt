ferry_library(
  fakes
  choppy_os.cc
  pattern.cc
  process_stats.cc
  relays.cc
  scratch_directory.cc
  subprocess.cc)
target_link_libraries(ferry_fakes PUBLIC ferry::core)
