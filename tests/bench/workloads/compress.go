// Spends its time in zlib, which it calls through cgo.
package main

// #cgo LDFLAGS: -lz
// #include <zlib.h>
import "C"

import "time"

//go:noinline
func compress(input, output []C.Bytef) {
	size := C.uLongf(len(output))
	C.compress(&output[0], &size, &input[0], C.uLong(len(input)))
}

func main() {
	input, output := make([]C.Bytef, 1<<16), make([]C.Bytef, 1<<17)
	for i := range input {
		input[i] = C.Bytef(i * i >> 9 % 23)
	}
	for start := time.Now(); time.Since(start) < time.Second; {
		compress(input, output)
	}
}
