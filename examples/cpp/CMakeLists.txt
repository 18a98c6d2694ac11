cmake_minimum_required(VERSION 3.22)
project(two_teams LANGUAGES CXX)

find_package(partita REQUIRED)
add_executable(two_teams two_teams.cc)
target_link_libraries(two_teams PRIVATE partita::partita)
