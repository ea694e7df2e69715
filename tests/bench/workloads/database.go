// A bank on database/sql and the go-sqlite3 driver. Most of its calls of C last under a microsecond,
// and Go code runs between them. The argument is the number of goroutines, each with a database.
package main

import (
	"database/sql"
	"math/rand"
	"os"
	"strconv"
	"sync"
	"time"

	_ "github.com/mattn/go-sqlite3"
)

const accounts = 5000

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func execute(transaction *sql.Tx, query string, arguments ...any) {
	_, err := transaction.Exec(query, arguments...)
	check(err)
}

func openAccounts(database *sql.DB) {
	transaction, err := database.Begin()
	check(err)
	execute(transaction, "DELETE FROM accounts")
	execute(transaction, "DELETE FROM history")
	statement, err := transaction.Prepare("INSERT INTO accounts VALUES (?, ?, ?)")
	check(err)
	for id := 0; id < accounts; id++ {
		_, err = statement.Exec(id, "owner "+strconv.Itoa(id%97), 100.0)
		check(err)
	}
	check(transaction.Commit())
}

func transfer(database *sql.DB) {
	from, to := rand.Intn(accounts), rand.Intn(accounts)
	transaction, err := database.Begin()
	check(err)
	var balance float64
	check(transaction.QueryRow("SELECT balance FROM accounts WHERE id = ?", from).Scan(&balance))
	execute(transaction, "UPDATE accounts SET balance = balance - ? WHERE id = ?", balance/2, from)
	execute(transaction, "UPDATE accounts SET balance = balance + ? WHERE id = ?", balance/2, to)
	execute(transaction, "INSERT INTO history VALUES (?, ?, ?)", from, to, balance/2)
	check(transaction.Commit())
}

func list(database *sql.DB) {
	rows, err := database.Query("SELECT id, owner, balance FROM accounts ORDER BY owner, balance")
	check(err)
	for rows.Next() {
		var id int
		var owner string
		var balance float64
		check(rows.Scan(&id, &owner, &balance))
	}
	check(rows.Close())
}

func serve() {
	database, err := sql.Open("sqlite3", ":memory:")
	check(err)
	database.SetMaxOpenConns(1)
	_, err = database.Exec(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, owner, balance);
		CREATE TABLE history (payer, payee, amount)`)
	check(err)
	for start := time.Now(); time.Since(start) < 4*time.Second; {
		openAccounts(database)
		for i := 0; i < 1000; i++ {
			transfer(database)
		}
		list(database)
	}
}

func main() {
	count, err := strconv.Atoi(os.Args[1])
	check(err)
	var group sync.WaitGroup
	for i := 0; i < count; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			serve()
		}()
	}
	group.Wait()
}
