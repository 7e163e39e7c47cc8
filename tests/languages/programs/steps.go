// Goroutines on small stacks, channels and the garbage collector.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func number(text []byte) int { return must(strconv.Atoi(strings.TrimSpace(string(text)))) }

func mix(seed, depth int) int {
	cells := make([]int, 500)
	for i := range cells {
		seed = (seed*31 + i) % 1000003
		cells[i] = seed
	}
	if depth == 0 {
		return seed
	}
	return mix(seed, depth-1) + cells[seed%len(cells)]
}

func main() {
	steps, pause := number([]byte(os.Args[2])), number([]byte(os.Args[3]))
	log := must(os.OpenFile("log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	table := must(os.Create("table"))
	must(0, os.WriteFile("state", []byte("1"), 0o644))
	for step := 1; step <= steps; step++ {
		if _, err := os.Stat(os.Args[1]); err == nil {
			break
		}
		state := number(must(os.ReadFile("state")))
		results := make(chan int)
		for part := range 16 {
			go func(seed int) { results <- mix(seed, 20) }(state + part)
		}
		for range 16 {
			state += <-results
		}
		state %= 1000003
		if step%25 == 0 {
			state = number(must(exec.Command("expr", strconv.Itoa(state), "+", "1").Output()))
		}
		must(0, os.WriteFile("state.new", []byte(strconv.Itoa(state)), 0o644))
		must(0, os.Rename("state.new", "state"))
		must(table.WriteAt(fmt.Appendf(nil, "%7d\n", step), int64(state%64*8)))
		must(fmt.Fprintln(log, step, state))
		fmt.Println(step, state)
		time.Sleep(time.Duration(pause) * time.Millisecond)
	}
}
