file(GLOB sources CONFIGURE_DEPENDS *.c target/*.c backend/*.c capture/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(sp_recorder STATIC ${sources})
target_link_libraries(sp_recorder PUBLIC sp_perf_event sp_kallsyms sp_channel)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
  add_executable(sp-rec main.c)
  target_link_libraries(sp-rec PRIVATE sp_recorder)
endif()

include(${CMAKE_CURRENT_SOURCE_DIR}/agent/agent.cmake OPTIONAL)
