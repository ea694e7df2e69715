file(GLOB sources CONFIGURE_DEPENDS backend/*/*.c capture/*.c cli/*.c output/*.c session/*.c
     target/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(sp_recorder STATIC ${sources})
target_link_libraries(sp_recorder PUBLIC sp_sanitizers Threads::Threads ZLIB::ZLIB)

# It has its own build of the formats, which the analysis wants quick rather than small.
set(formats ${PROJECT_SOURCE_DIR}/formats)
file(GLOB format_sources CONFIGURE_DEPENDS ${formats}/base/*.c ${formats}/channel/*.c
     ${formats}/kallsyms/*.c ${formats}/perf_event/*.c ${formats}/spool/*.c)
target_sources(sp_recorder PRIVATE ${format_sources})

# sp-rec is to be small. Most of it runs once, its unwind tables can be debug information, and only
# the files named here see every sample.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  target_compile_options(sp_recorder PRIVATE -Os -fno-asynchronous-unwind-tables -fno-unwind-tables
                                             -fno-omit-frame-pointer)
  set_source_files_properties(backend/perf/ring.c backend/perf/perf.c capture/scrub.c
                              capture/stack_mirror.c
                              capture/unsaved_code.c session/pipeline.c target/stack_cut.c
                              ${formats}/perf_event/sample.c ${formats}/spool/repeats.c
                              ${formats}/spool/sample_codec.c ${formats}/spool/words.c
                              PROPERTIES COMPILE_OPTIONS -O2)
endif()

add_executable(sp-rec cli/main.c)
target_link_libraries(sp-rec PRIVATE sp_recorder)
# Optimizing across its files takes 7% off its code. The objects keep their ordinary code too,
# so any archiver and linker will do.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND NOT SP_SANITIZE)
  target_compile_options(sp_recorder PRIVATE -flto -ffat-lto-objects)
  target_link_options(sp-rec PRIVATE -flto -flto-partition=one -Os
                                     -fno-asynchronous-unwind-tables -fno-unwind-tables)
  # The tests link sooner without.
  target_link_options(sp_recorder INTERFACE
                      $<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,sp-rec>>:-fno-lto>)
  # The compiler does not see the symbols that its assembly defines.
  set_source_files_properties(backend/preload/library.c PROPERTIES COMPILE_OPTIONS -fno-lto)
endif()
# With -z now, the table of imported functions goes into what would be padding on aarch64.
target_link_options(sp-rec PRIVATE LINKER:-z,noseparate-code,-z,now)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  include(CheckLinkerFlag)
  set(layout LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/aarch64.ld)
  check_linker_flag(C ${layout} SP_LINKER_INSERTS_SECTIONS) # gold and mold do not
  if(SP_LINKER_INSERTS_SECTIONS AND NOT SP_STATIC_RECORDER)
    target_link_options(sp-rec PRIVATE ${layout})
  endif()
endif()

if(SP_STATIC_RECORDER)
  find_library(SP_STATIC_ZLIB libz.a REQUIRED)
  set_target_properties(ZLIB::ZLIB PROPERTIES IMPORTED_LOCATION ${SP_STATIC_ZLIB}
                                              IMPORTED_LOCATION_RELEASE ${SP_STATIC_ZLIB})
  target_link_options(sp-rec PRIVATE -static)
endif()

include(${CMAKE_CURRENT_SOURCE_DIR}/agent/agent.cmake)
include(${CMAKE_CURRENT_SOURCE_DIR}/library/library.cmake)
