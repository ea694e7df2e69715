// Spends its time in SQLite, in calls through cgo that last a microsecond to some milliseconds.
package main

// #cgo LDFLAGS: -lsqlite3
// #include <sqlite3.h>
import "C"

import "time"

var database *C.sqlite3

func prepare(sql string) (statement *C.sqlite3_stmt) {
	C.sqlite3_prepare_v2(database, C.CString(sql), -1, &statement, nil)
	return statement
}

//go:noinline
func run(sql string) {
	statement := prepare(sql)
	for C.sqlite3_step(statement) == C.SQLITE_ROW {
	}
	C.sqlite3_finalize(statement)
}

//go:noinline
func insert(rows int) {
	statement := prepare("INSERT INTO t VALUES (?, hex(randomblob(20)))")
	for i := 0; i < rows; i++ {
		C.sqlite3_bind_int(statement, 1, C.int(i*7919%100003))
		C.sqlite3_step(statement)
		C.sqlite3_reset(statement)
	}
	C.sqlite3_finalize(statement)
}

func main() {
	C.sqlite3_open(C.CString(":memory:"), &database)
	run("CREATE TABLE t (a, b)")
	run("CREATE INDEX by_b ON t (b)")
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		run("BEGIN")
		insert(20000)
		run("COMMIT")
		run("SELECT a, count(*), max(b) FROM t GROUP BY a % 100")
		run("DELETE FROM t")
	}
}
