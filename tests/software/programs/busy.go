// Goroutines that allocate, so that the collector and the runtime's own signals are at work.
package main

import "fmt"

type tree struct{ left, right *tree }

//go:noinline
func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func (node *tree) size() int {
	if node == nil {
		return 0
	}
	return 1 + node.left.size() + node.right.size()
}

func main() {
	const workers = 4
	sizes := make(chan int)
	for worker := 0; worker < workers; worker++ {
		go func() {
			sum := 0
			for round := 0; round < 100; round++ {
				sum += grow(13).size()
			}
			sizes <- sum
		}()
	}
	total := 0
	for worker := 0; worker < workers; worker++ {
		total += <-sizes
	}
	fmt.Println(total)
}
