// Driver runs the commands that tests/it/clients/driver.rs describes.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	idmint "github.com/idmint/idmint/clients/go"
)

var (
	ctx    = context.Background()
	client *idmint.Client
)

func main() {
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		values, err := run(strings.Split(commands.Text(), "\t"))
		var failure *idmint.Error
		if errors.As(err, &failure) && errors.Is(err, failure.Code) {
			fmt.Printf("error\t%s\t%t\t%d\t%s\n", failure.Code, failure.Transient(), failure.RetryAfter.Milliseconds(), failure.Detail)
		} else if err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(strings.Join(append([]string{"ok"}, values...), "\t"))
		}
	}
}

func run(command []string) ([]string, error) {
	switch command[0] {
	case "open":
		return nil, open(command)
	case "close":
		return nil, client.Close()
	case "next":
		return all(repeat(command[1], count(command[2])))
	case "batch":
		return all(client.Batch(ctx, command[1], count(command[2])))
	case "snowflake":
		return one(client.Snowflake(ctx, command[1]))
	case "snowflakes":
		return all(client.Snowflakes(ctx, command[1], count(command[2])))
	case "text":
		return one(client.NextText(ctx, command[1]))
	case "texts":
		return client.BatchText(ctx, command[1], count(command[2]))
	case "sequence":
		return one(client.Sequence(ctx, command[1], command[2]))
	case "number":
		return one(client.Number(ctx, idmint.NumberRequest{
			Tag: command[1], Key: command[2], IdempotencyKey: command[3], Date: command[4],
		}))
	case "race":
		return all(race(client.Tag(command[1]), count(command[2]), count(command[3])), nil)
	}
	return nil, fmt.Errorf("unknown command %q", command[0])
}

func open(command []string) (err error) {
	if client != nil {
		client.Close()
	}
	client, err = idmint.New(idmint.Config{
		URLs:         strings.Split(command[1], ","),
		Token:        command[2],
		TLSCA:        command[3],
		Step:         count(command[4]),
		BufferWindow: time.Duration(count(command[5])) * time.Millisecond,
		Timeout:      time.Duration(count(command[6])) * time.Millisecond,
		NodeTimeout:  time.Duration(count(command[7])) * time.Millisecond,
	})
	return err
}

func repeat(tag string, times int) (ids []int64, err error) {
	ids = make([]int64, times)
	for i := 0; i < times && err == nil; i++ {
		ids[i], err = client.Next(ctx, tag)
	}
	return ids, err
}

func race(tag *idmint.Tag, goroutines, turns int) []int64 {
	var highest atomic.Int64
	var group sync.WaitGroup
	ids := make([][]int64, goroutines)
	for g := range goroutines {
		group.Add(1)
		go func() {
			defer group.Done()
			for call := range 10 * turns {
				before := highest.Load()
				var taken []int64
				if call%10 == 0 {
					taken = must(tag.Batch(ctx, 3))
				} else {
					taken = []int64{must(tag.Next(ctx))}
				}
				for _, id := range taken {
					highest.CompareAndSwap(before, id)
					if id <= before {
						id = -id
					}
					ids[g] = append(ids[g], id)
				}
			}
		}()
	}
	group.Wait()
	return slices.Concat(ids...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func count(field string) int {
	return must(strconv.Atoi(field))
}

func one[T any](value T, err error) ([]string, error) {
	return all([]T{value}, err)
}

func all[T any](values []T, err error) (texts []string, _ error) {
	for _, value := range values {
		texts = append(texts, fmt.Sprint(value))
	}
	return texts, err
}
