cmake_minimum_required(VERSION 3.21)
project(unit-test LANGUAGES C)

find_package(sa2a REQUIRED)

add_executable(unit-test main.c)
target_link_libraries(unit-test PRIVATE sa2a::sa2a)
