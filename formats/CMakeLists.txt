sp_library(sp_base FOLDER base LINKS Threads::Threads)
sp_library(sp_spool FOLDER spool LINKS sp_base ZLIB::ZLIB)
sp_library(sp_perf_event FOLDER perf_event LINKS sp_spool)
sp_library(sp_kallsyms FOLDER kallsyms LINKS sp_base)
sp_library(sp_channel FOLDER channel LINKS sp_spool)

# These are part of sp-rec, which is to be small, and no program spends its time in them.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  set_source_files_properties(base/arguments.c base/command_line.c base/error.c base/file.c
                              base/safe_path.c spool/binary_cache.c perf_event/event_names.c
                              PROPERTIES COMPILE_OPTIONS "-Os;-fno-asynchronous-unwind-tables;-fno-unwind-tables")
endif()

if(NOT SP_RECORDER_ONLY)
  sp_library(sp_jit FOLDER jit LINKS sp_base)
  sp_library(sp_perf_data FOLDER perf_data LINKS sp_perf_event PkgConfig::libzstd)
  sp_library(sp_profile FOLDER profile LINKS sp_base)
  add_subdirectory(export)
endif()
