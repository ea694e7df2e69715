sp_shared_library(spoolprof-record record_library "Lets a program record itself"
                  include/spoolprof/record.h)

# It samples with the agent's own objects. Of those, the linker keeps only what is called, and so
# none of the functions that stand in for libc's.
set(borrowed "/(calls|maps|python|python_walk|sample|send|strings|writer)\\.c\\.o$")
target_sources(spoolprof-record PRIVATE "$<FILTER:$<TARGET_OBJECTS:sp_agent>,INCLUDE,${borrowed}>")
add_dependencies(spoolprof-record sp_agent)
target_link_libraries(spoolprof-record PRIVATE sp_base ${CMAKE_DL_LIBS})

file(RELATIVE_PATH programs ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(spoolprof-record PRIVATE SP_BINDIR_FROM_LIBDIR="${programs}")
# The keeper and the signal handler can use neither a runtime nor lazy binding, and the handler may
# still run after dlclose.
set_source_files_properties(library/keeper.c library/handler.c PROPERTIES COMPILE_OPTIONS
                            "-fno-sanitize=all;-fno-stack-protector;-fno-profile-arcs")
target_link_options(spoolprof-record PRIVATE LINKER:-z,now,-z,nodelete)
