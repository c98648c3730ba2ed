cmake_minimum_required(VERSION 3.21)
project(shuffle LANGUAGES C)

find_package(sa2a REQUIRED)
find_package(Threads REQUIRED)

add_executable(shuffle main.c query.c worker.c)
target_link_libraries(shuffle PRIVATE sa2a::sa2a Threads::Threads)
