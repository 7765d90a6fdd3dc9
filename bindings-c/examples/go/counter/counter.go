// Counter is a replicated counter. Each line of a client's input is a command that adds 1, but for "?", a query.
//
//	counter GROUP TOML FOUNDERS DIRECTORY    # a replica
//	counter GROUP TOML                       # a client
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"

	"vcast.example/vcast"
)

type counter struct{ count int }

func (c *counter) Apply(cx *vcast.Context, input vcast.Input) {
	if input.Kind == vcast.InputCommand {
		c.count++
		cx.Reply(c.Query(nil))
	}
}

func (c *counter) Query([]byte) []byte { return []byte(strconv.Itoa(c.count)) }

func (c *counter) Save(to io.Writer) error {
	_, err := fmt.Fprint(to, c.count)
	return err
}

func (c *counter) Load(from io.Reader) error {
	text, err := io.ReadAll(from)
	if err == nil {
		c.count, err = strconv.Atoi(string(text))
	}
	return err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	if len(os.Args) != 3 && len(os.Args) != 5 {
		log.Fatal("usage: counter GROUP TOML [FOUNDERS DIRECTORY]")
	}
	ctx, node := context.Background(), must(vcast.Open(vcast.Config{TOML: os.Args[2]}))
	if len(os.Args) == 5 {
		journal := vcast.Journal{Directory: os.Args[4], SnapshotBytes: 64 << 10}
		check(must(node.Replicate(os.Args[1], must(strconv.Atoi(os.Args[3])), journal, new(counter))).Run(ctx))
	} else {
		session := must(node.Session(os.Args[1]))
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			ask := session.Call
			if lines.Text() == "?" {
				ask = session.Query
			}
			fmt.Printf("%s\n", must(ask(ctx, lines.Bytes())))
		}
	}
	check(node.Close())
}
