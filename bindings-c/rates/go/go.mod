module rate

go 1.21

require vcast.example/vcast v0.1.0

replace vcast.example/vcast => ../../go
