# The two programs of recovery_errors.py and go_errors.py, which build them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_executable(sp-rec-cut EXCLUDE_FROM_ALL cut_copies.c ${PROJECT_SOURCE_DIR}/recorder/cli/main.c)
target_compile_definitions(sp-rec-cut PRIVATE IN_RECORDER)
target_link_libraries(sp-rec-cut PRIVATE sp_recorder)
target_link_options(sp-rec-cut PRIVATE LINKER:--wrap=sp_read_far_stack)

add_executable(sp-analyze-cut EXCLUDE_FROM_ALL cut_copies.c ${PROJECT_SOURCE_DIR}/analyze/cli/main.c)
target_link_libraries(sp-analyze-cut PRIVATE sp_cli)
target_link_options(sp-analyze-cut PRIVATE LINKER:--wrap=sp_chunk_samples_next)

add_custom_target(cut_copies DEPENDS sp-rec-cut sp-analyze-cut sp-analyze)
