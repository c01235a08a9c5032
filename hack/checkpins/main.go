// Command checkpins downloads every pinned manifest, and checks its hash. Its argument is a mirror, or empty.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubectl-machines/kubectl-machines/pkg/addons"
)

func main() {
	if err := addons.CheckPins(context.Background(), os.Args[1], func(path string) { fmt.Println("ok", path) }); err != nil {
		log.Fatal(err)
	}
}
