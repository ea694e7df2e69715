package main

import "sync"

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 100000000; i++ {
		x = x*6364136223846793005 + x>>7
	}
	return x
}

//go:noinline
func work(group *sync.WaitGroup) {
	println(leaf(1))
	group.Done()
}

func main() {
	var group sync.WaitGroup
	group.Add(2)
	go work(&group)
	go work(&group)
	group.Wait()
}
