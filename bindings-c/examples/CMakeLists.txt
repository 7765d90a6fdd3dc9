# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(chat C CXX)

find_package(Threads REQUIRED)
find_package(vcast 0.1 REQUIRED)

add_executable(chat-c c/chat.c)
target_link_libraries(chat-c vcast::vcast Threads::Threads)

add_executable(chat-cpp cpp/chat.cpp)
target_compile_features(chat-cpp PRIVATE cxx_std_17)
target_link_libraries(chat-cpp vcast::static Threads::Threads)

add_executable(counter-c c/counter.c)
target_link_libraries(counter-c vcast::vcast)

add_executable(counter-cpp cpp/counter.cpp)
target_compile_features(counter-cpp PRIVATE cxx_std_17)
target_link_libraries(counter-cpp vcast::vcast Threads::Threads)
