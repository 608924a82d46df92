// Spends its time in step, which is inlined into a leaf without a frame.
package main

var sink uint64

func step(i uint64) { sink = sink*31 + i } // hot line

//go:noinline
func leaf(turns uint64) {
	for i := uint64(0); i < turns; i++ {
		step(i)
	}
}

//go:noinline
func middle() { leaf(300000000); sink++ }

func main() { middle(); sink++ }
