// Rate is the receiver of rate.c, in Go.
package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"vcast.example/vcast"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	count := must(strconv.ParseUint(os.Args[2], 10, 64))
	node := must(vcast.Open(vcast.Config{}))
	defer node.Close()
	must(node.Join(os.Args[1], 2))
	var number, wrong uint64
	var start time.Time
	for number < count {
		event := must(node.Recv(context.Background()))
		if number <= count/4 {
			start = time.Now()
		}
		if messages, is := event.(*vcast.Messages); is {
			for _, data := range messages.Data {
				for at := 0; at < 64; at += 8 {
					wrong |= binary.NativeEndian.Uint64(data[at:]) ^ number
				}
				number++
			}
			messages.Recycle()
		}
	}
	if wrong != 0 {
		log.Fatal("a message was wrong")
	}
	fmt.Println(float64(count-count/4) / time.Since(start).Seconds())
}
