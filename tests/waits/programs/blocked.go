package main

import (
	"syscall"
	"time"
)

//go:noinline
func readReply(descriptor int) {
	syscall.Read(descriptor, make([]byte, 1))
}

func main() {
	ends := make([]int, 2)
	syscall.Pipe(ends)
	go func() {
		time.Sleep(400 * time.Millisecond)
		syscall.Write(ends[1], []byte("x"))
	}()
	readReply(ends[0])
}
