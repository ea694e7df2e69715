// C code that uses the frame pointer's register for data, called from Go functions whose frames have
// one size. Each caller has a leaf of its own, so a wrong caller shows. The arguments are the steps
// of one call, and the calls in a row from one caller.
package main

/*
#define LEAF(name) __attribute__((noipa)) static void name(long steps) { \
	__asm__ volatile("mov $1, %%ebp; 1: imul %%ebp, %%ebp; dec %0; jnz 1b" : "+r"(steps) :: "rbp"); }
LEAF(often_leaf)
LEAF(seldom_leaf)
LEAF(other_leaf)
__attribute__((noipa)) static long work(long steps, int is_seldom) {
	if (is_seldom) seldom_leaf(steps); else often_leaf(steps);
	return 0;
}
__attribute__((noipa)) static void other(long steps) { other_leaf(steps); __asm__ volatile(""); }
*/
import "C"

import (
	"os"
	"strconv"
	"time"
)

//go:noinline
func often(steps int) { C.work(C.long(steps), 0) }

//go:noinline
func seldom(steps int) { C.work(C.long(steps), 1) }

//go:noinline
func third(steps int) { C.other(C.long(steps)) }

func main() {
	steps, _ := strconv.Atoi(os.Args[1])
	calls, _ := strconv.Atoi(os.Args[2])
	for start := time.Now(); time.Since(start) < time.Second; {
		for _, caller := range []func(int){often, often, often, seldom, often, often, third} {
			for i := 0; i < calls; i++ {
				caller(steps)
			}
		}
	}
}
