# A project of its own, which uses an installed Bough.
cmake_minimum_required(VERSION 3.20)
project(stream C)

find_package(bough 0.1 REQUIRED)
add_executable(stream stream.c)
target_link_libraries(stream PRIVATE bough::bough)

add_executable(stream-static stream.c)
target_link_libraries(stream-static PRIVATE bough::static)
