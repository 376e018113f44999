// Go calls C, which calls back into Go, which calls C again; a thread of C's calls into Go too.
// Each level spins. It talks as workload.h describes.
package main

// #cgo CFLAGS: -O2 -fomit-frame-pointer
// void c_outer(void);
// void c_inner(void);
// void c_start_thread(void);
import "C"

import (
	"fmt"
	"io"
	"os"
)

var sink uint64

//go:noinline
func spin() {
	for i := uint64(0); i < 1000000; i++ {
		sink = sink*31 + i
	}
}

// Makes the goroutine's stack grow, and so move, while C frames refer to it.
//
//go:noinline
func grow(depth int) byte {
	var room [1024]byte
	if depth > 0 {
		room[depth] = grow(depth - 1)
	}
	return room[depth/2]
}

//export callback
func callback() {
	grow(64)
	spin()
	C.c_inner()
}

//go:noinline
func caller(done chan bool) {
	C.c_outer()
	done <- true
}

func main() {
	C.c_start_thread()
	go func() {
		for done := make(chan bool); ; <-done {
			go caller(done)
		}
	}()
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
	fmt.Println("ok")
}
