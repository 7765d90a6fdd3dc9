module vcast.example/vcast

go 1.21
