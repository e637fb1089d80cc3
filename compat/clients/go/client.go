// The gocql driver, as ../README.md describes.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"
)

func main() {
	cluster := gocql.NewCluster(os.Args[1])
	cluster.Port, _ = strconv.Atoi(os.Args[2])
	cluster.PageSize = 10
	cluster.Timeout = time.Minute
	cluster.ReconnectInterval = time.Second
	// This driver routes by token only within the session's keyspace, which must exist.
	cluster.Keyspace = "single"
	cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy("datacenter1"))
	session, err := cluster.CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if text, err := answer(session, strings.Fields(lines.Text())); err != nil {
			fmt.Println("error", err)
		} else {
			fmt.Println(text)
		}
	}
}

func answer(session *gocql.Session, words []string) (string, error) {
	number := func(at int) int {
		value, _ := strconv.Atoi(words[at])
		return value
	}
	switch words[0] {
	case "cql":
		return "done", session.Query(strings.Join(words[1:], " ")).Exec()
	case "put":
		return put(session, words[1], number(2), number(3))
	case "scan":
		return scan(session, words[1], number(2))
	}
	keyspace, err := session.KeyspaceMetadata(words[1])
	if err != nil || keyspace.Tables[words[2]] == nil {
		return "", fmt.Errorf("no such table: %v", err)
	}
	columns := append([]string{}, keyspace.Tables[words[2]].OrderedColumns...)
	sort.Strings(columns)
	return strings.Join(columns, ","), nil
}

func put(session *gocql.Session, table string, k, c int) (string, error) {
	insert := "INSERT INTO " + table + " (k, c, tags, scores, home) VALUES (?, ?, ?, ?, ?)"
	result := session.Query(insert, k, c, []string{"a", "b"}, map[string]int{"x": c}, map[string]any{"floor": c}).Iter()
	if err := result.Close(); err != nil {
		return "", err
	}
	return result.Host().ConnectAddress().String(), nil
}

func scan(session *gocql.Session, table string, k int) (string, error) {
	result := session.Query("SELECT * FROM "+table+" WHERE k = ?", k).Iter()
	pages, columns, rows := 1, []string{}, []string{}
	for {
		if result.WillSwitchPage() {
			pages++
		}
		row := map[string]any{}
		if !result.MapScan(row) {
			break
		}
		tags, score := strings.Join(row["tags"].([]string), ","), row["scores"].(map[string]int)["x"]
		rows = append(rows, fmt.Sprintf("%d/%s/%d/%d", row["c"], tags, score, row["home"].(map[string]any)["floor"]))
	}
	for _, column := range result.Columns() {
		columns = append(columns, column.Name)
	}
	return fmt.Sprint(pages, " ", strings.Join(columns, ","), " ", strings.Join(rows, " ")), result.Close()
}
