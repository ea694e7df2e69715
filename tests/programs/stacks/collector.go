// Spends its time in the garbage collector, which runs on the threads' own stacks.
package main

import "runtime"

type node struct{ next *node }

var list *node

func main() {
	for i := 0; i < 500000; i++ {
		list = &node{list}
	}
	for i := 0; i < 40; i++ {
		runtime.GC()
	}
}
