// Goroutines whose small stacks grow and move, under a busy garbage collector.
// It talks as workload.h describes, and answers each step with "alive".
package main

import (
	"bufio"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

type tree struct{ left, right *tree }

//go:noinline
func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

//go:noinline
func count(node *tree) int {
	if node == nil {
		return 0
	}
	return 1 + count(node.left) + count(node.right)
}

func main() {
	var rounds atomic.Int64
	go func() {
		for {
			counts := make(chan int)
			for i := 0; i < 16; i++ {
				go func() { counts <- count(grow(12)) }()
			}
			for i := 0; i < 16; i++ {
				if <-counts != 1<<12-1 {
					fmt.Println("FAIL: wrong count")
					os.Exit(1)
				}
			}
			rounds.Add(1)
		}
	}()

	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		for seen := rounds.Load(); rounds.Load() == seen; {
			time.Sleep(time.Millisecond)
		}
		fmt.Println("alive")
	}
	fmt.Println("ok")
}
