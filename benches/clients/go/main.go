// Bench runs the Go client beside a bare atomic add, refills included.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	idmint "github.com/idmint/idmint/clients/go"
)

const (
	rounds = 7
	calls  = 10_000
)

// rate gives the calls a second of so many goroutines together. take makes the constant number of calls.
func rate(goroutines int, take func()) float64 {
	var total atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for range goroutines {
		group.Add(1)
		go func() {
			defer group.Done()
			for time.Since(began) < time.Second {
				take()
				total.Add(calls)
			}
		}()
	}
	group.Wait()
	return float64(total.Load()) / time.Since(began).Seconds()
}

func main() {
	client, err := idmint.New(idmint.Config{URLs: os.Args[1:]})
	if err != nil {
		log.Fatal(err)
	}
	ctx, tag, counter := context.Background(), client.Tag("order"), new(atomic.Int64)
	add := func() {
		for range calls {
			counter.Add(1)
		}
	}
	byTag := func() {
		for range calls {
			if _, err := tag.Next(ctx); err != nil {
				log.Fatal(err)
			}
		}
	}
	byName := func() {
		for range calls {
			if _, err := client.Next(ctx, "order"); err != nil {
				log.Fatal(err)
			}
		}
	}
	for range rounds {
		one := rate(1, add)
		fmt.Printf("Go, one goroutine, against an atomic add\t%f\t%f\n", rate(1, byTag), one)
		fmt.Printf("Go, two goroutines, against an atomic add\t%f\t%f\n", rate(2, byTag), rate(2, add))
		fmt.Printf("Go, one goroutine, by the tag's name\t%f\t%f\n", rate(1, byName), one)
	}
}
