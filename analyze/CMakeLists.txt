sp_library(sp_elf FOLDER elf
           LINKS sp_base PkgConfig::libzstd PkgConfig::libdeflate PkgConfig::liblzma)
sp_library(sp_dwarf FOLDER dwarf LINKS sp_base)
# Capstone is loaded when it is needed, so only its headers are used here.
sp_library(sp_disassemble FOLDER disassemble LINKS sp_base Zydis::Zydis ${CMAKE_DL_LIBS})
target_include_directories(sp_disassemble SYSTEM PRIVATE ${capstone_INCLUDE_DIRS})
sp_library(sp_module FOLDER module
           LINKS sp_spool sp_jit sp_elf sp_dwarf sp_disassemble PkgConfig::libdw PkgConfig::libelf
                 ${CMAKE_DL_LIBS})
sp_library(sp_source FOLDER source source/perf_data
           LINKS sp_spool sp_perf_data sp_text_profile sp_kallsyms)
sp_library(sp_process FOLDER process LINKS sp_module)
sp_library(sp_unwind FOLDER unwind LINKS sp_process)
sp_library(sp_symbolize FOLDER symbolize LINKS sp_module ${SP_LIBIBERTY})
sp_library(sp_goroutine FOLDER goroutine LINKS sp_unwind sp_symbolize)
sp_library(sp_values FOLDER values LINKS sp_unwind sp_symbolize)
sp_library(sp_store FOLDER store LINKS sp_schema sp_profile sp_spool PkgConfig::sqlite3)
sp_library(sp_ingest FOLDER ingest LINKS sp_source sp_goroutine sp_values sp_store)
sp_library(sp_pack FOLDER pack LINKS sp_source sp_module)
sp_library(sp_query FOLDER query LINKS sp_store sp_export PkgConfig::libpcre2-8)
sp_library(sp_listing FOLDER listing LINKS sp_query sp_source sp_symbolize)
sp_library(sp_report FOLDER report LINKS sp_listing PkgConfig::jansson m)
sp_library(sp_diff FOLDER diff LINKS sp_report)
sp_library(sp_budget FOLDER budget LINKS sp_report)
sp_library(sp_live FOLDER live LINKS sp_ingest sp_report PkgConfig::ncursesw)
sp_library(sp_cli FOLDER cli LINKS sp_ingest sp_pack sp_diff sp_budget sp_live)

add_executable(sp-analyze cli/main.c)
target_link_libraries(sp-analyze PRIVATE sp_cli)

sp_shared_library(spoolprof library "Names for code addresses, and the samples of recordings"
                  include/spoolprof/symbolize.h include/spoolprof/profile.h)
target_link_libraries(spoolprof PRIVATE sp_ingest)

add_subdirectory(fleet)
