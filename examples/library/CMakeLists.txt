cmake_minimum_required(VERSION 3.16)
project(spoolprof_examples LANGUAGES C)

find_package(spoolprof 1.0 REQUIRED)

add_executable(symbolize symbolize.c)
target_link_libraries(symbolize PRIVATE spoolprof::spoolprof)

add_executable(profile profile.c)
target_link_libraries(profile PRIVATE spoolprof::spoolprof)

add_executable(record record.c)
target_link_libraries(record PRIVATE spoolprof::spoolprof-record)
