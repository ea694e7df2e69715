// C code that uses the frame pointer's register for data, called from Go in several patterns. Each
// caller has a leaf of its own, so a wrong caller shows. The first argument names the pattern, and
// the second is the steps of one call.
package main

/*
#define LEAF(name) __attribute__((noipa)) void name(long steps) { \
	__asm__ volatile("mov $1, %%ebp; 1: imul %%ebp, %%ebp; dec %0; jnz 1b" : "+r"(steps) :: "rbp"); }
LEAF(often_leaf)
LEAF(seldom_leaf)
LEAF(other_leaf)
__attribute__((noipa)) static long work(long steps, int is_seldom) {
	if (is_seldom) seldom_leaf(steps); else often_leaf(steps);
	return 0;
}
__attribute__((noipa)) static void other(long steps) { other_leaf(steps); __asm__ volatile(""); }
// It saves the frame pointer, and leaves the register as it is.
__attribute__((noipa)) static void saving_leaf(long steps) {
	__asm__ volatile("1: dec %0; jnz 1b" : "+r"(steps) :: "rbp");
}
*/
import "C"

import (
	"os"
	"strconv"
	"syscall"
)

// These three have frames of one size.

//go:noinline
func often(steps int) { C.work(C.long(steps), 0) }

//go:noinline
func seldom(steps int) { C.work(C.long(steps), 1) }

//go:noinline
func third(steps int) { C.other(C.long(steps)) }

//go:noinline
func saving(steps int) { C.saving_leaf(C.long(steps)) }

// Go code that overwrites the frames of the last call of C.
//
//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

//go:noinline
func turns(steps int) {
	for _, caller := range []func(int){often, often, often, seldom, often, often, third} {
		caller(steps)
	}
}

//go:noinline
func longAndShort(steps int) {
	often(20000 * steps)
	for i := 0; i < 10000; i++ {
		seldom(steps)
		descend(200)
	}
}

//go:noinline
func twice(steps int) {
	often(steps)
	often(steps)
}

//go:noinline
func thrice(steps int) {
	third(steps)
	third(steps)
	third(steps)
}

func firstInlined(steps int)  { seldom(steps) }
func secondInlined(steps int) { seldom(steps) }

var padding [64]int

// Its frame is larger than those of twice and thrice.
//
//go:noinline
func inlining(steps int) {
	var copied = padding
	firstInlined(steps)
	secondInlined(steps)
	padding[steps%64] = copied[steps%63]
}

//go:noinline
func sites(steps int) {
	for i := 0; i < 1000; i++ {
		twice(steps)
		thrice(steps)
		inlining(steps)
		descend(20)
	}
}

//go:noinline
func through(callee func(int), steps int) { callee(steps) }

//go:noinline
func compute(steps int) {
	for i := 0; i < steps; i++ {
		padding[0] = padding[0]*padding[0] + i
	}
}

//go:noinline
func busy(steps int) { through(compute, steps) }

//go:noinline
func brief(steps int) { through(often, steps) }

//go:noinline
func sharing(steps int) {
	busy(20 * steps)
	brief(steps)
}

func cpuSeconds() int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return int64(usage.Utime.Sec)
}

func main() {
	patterns := map[string]func(int){
		"turns": turns, "long-and-short": longAndShort, "sites": sites, "saving": saving,
		"sharing": sharing,
	}
	steps, _ := strconv.Atoi(os.Args[2])
	for cpuSeconds() < 1 {
		patterns[os.Args[1]](steps)
	}
}
