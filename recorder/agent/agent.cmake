# The preloaded library, and its copy inside sp-rec.
file(GLOB agent_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_library(sp_agent MODULE ${agent_sources} ${PROJECT_SOURCE_DIR}/formats/channel/writer.c)
set_target_properties(sp_agent PROPERTIES PREFIX "" OUTPUT_NAME spoolprof-agent
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/agent
                      LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)

target_compile_definitions(sp_agent PRIVATE SP_IN_AGENT)

# Whatever the build's own flags, it must need no runtime, make tail calls, and have unwind tables.
set(agent_no_runtime -fno-sanitize=all -fno-lto -fno-profile-arcs)
target_compile_options(sp_agent PRIVATE ${agent_no_runtime} -Os -fno-builtin -fno-stack-protector
                       -U_FORTIFY_SOURCE -fasynchronous-unwind-tables -fno-semantic-interposition
                       -fno-plt)
set_source_files_properties(agent/heap.c agent/malloc.c agent/operators.c agent/strings.c
                            PROPERTIES COMPILE_OPTIONS -O2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_compile_options(sp_agent PRIVATE -mno-outline-atomics)
endif()
target_link_options(sp_agent PRIVATE ${agent_no_runtime} -nostdlib -s
                    LINKER:-z,initfirst,-z,now,-z,defs,-z,norelro,-z,noseparate-code
                    LINKER:-Bsymbolic,--eh-frame-hdr,--hash-style=gnu
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)

target_sources(sp_recorder PRIVATE ${CMAKE_CURRENT_LIST_DIR}/environment.c
                                   ${CMAKE_CURRENT_LIST_DIR}/filter.c
                                   ${CMAKE_CURRENT_LIST_DIR}/lines.c
                                   ${CMAKE_CURRENT_LIST_DIR}/program.c
                                   ${CMAKE_CURRENT_LIST_DIR}/python_walk.c)

set(packed_agent ${PROJECT_BINARY_DIR}/agent/spoolprof-agent.so.gz)
add_custom_command(OUTPUT ${packed_agent} DEPENDS sp_agent VERBATIM
                   COMMAND gzip -9nkf $<TARGET_FILE:sp_agent>)
sp_embed(sp_recorder backend/preload/library.c ${packed_agent})
