cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(sa2a ${REQUEST} REQUIRED)
include(targets.cmake)
