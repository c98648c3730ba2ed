cmake_minimum_required(VERSION 3.21)
project(join LANGUAGES C)

find_package(sa2a REQUIRED)

add_executable(join main.c)
target_link_libraries(join PRIVATE sa2a::sa2a)
