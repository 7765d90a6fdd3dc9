// Chat is a chat room. Every member prints the same lines in the same order, and a joiner gets the history.
//
//	go run . lobby 1 'name = "ann"'
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"

	"vcast.example/vcast"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func sendInput(group *vcast.Group) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		_, err := group.Send(context.Background(), vcast.OrderTotal, lines.Bytes())
		check(err)
	}
	check(errors.Join(lines.Err(), group.Close()))
}

func give(request *vcast.StateRequest, history []byte) {
	defer request.Close()
	// A write fails if the joiner has gone.
	if _, err := request.Write(history); err == nil {
		check(request.Finish())
	}
}

// receive returns why this member left.
func receive(node *vcast.Node) vcast.Reason {
	var history []byte
	for {
		event, err := node.Recv(context.Background())
		check(err)
		shown := len(history)
		switch event := event.(type) {
		case *vcast.Messages:
			for _, line := range event.Data {
				history = fmt.Appendf(history, "%s: %s\n", event.Sender.Name, line)
			}
		case *vcast.State:
			// If the state breaks off, an exclusion follows.
			if state, err := io.ReadAll(event); err == nil {
				history = append(history, state...)
			}
		case *vcast.StateRequest:
			give(event, history)
		case *vcast.Excluded:
			log.Print(event)
			history, shown = nil, 0
		case *vcast.Left:
			log.Print(event)
			return event.Reason
		default:
			log.Print(event)
		}
		fmt.Printf("%s", history[shown:])
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: chat GROUP FOUNDERS [TOML]")
	}
	founders, err := strconv.Atoi(os.Args[2])
	check(err)
	node, err := vcast.Open(vcast.Config{TOML: append(os.Args, "")[3]})
	check(err)
	group, err := node.Join(os.Args[1], founders, vcast.JoinState)
	check(err)
	go sendInput(group)
	reason := receive(node)
	check(node.Close())
	// A close does not report again what the last event has told.
	if reason != vcast.ReasonNone {
		os.Exit(1)
	}
}
