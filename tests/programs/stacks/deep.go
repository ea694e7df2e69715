// A goroutine's stack of 100 KB, with 51 frames of main.descend.
package main

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 200000000; i++ {
		x = x*6364136223846793005 + x>>7
	}
	return x
}

//go:noinline
func descend(depth int) uint64 {
	var frame [256]uint64
	frame[depth&255] = 1
	if depth == 0 {
		return leaf(1)
	}
	return descend(depth-1) + frame[depth*7&255]
}

func main() {
	println(descend(50))
}
