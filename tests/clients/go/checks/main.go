// Checks ends calls that wait for a frozen node, and prints whether each has the right error.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	idmint "github.com/idmint/idmint/clients/go"
)

func main() {
	client, err := idmint.New(idmint.Config{URLs: os.Args[2:], Timeout: time.Minute, NodeTimeout: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	check := func(ctx context.Context, want error) {
		buffered := make(chan error)
		go func() {
			_, err := client.Next(ctx, "order")
			buffered <- err
		}()
		began := time.Now()
		_, err := client.Snowflake(ctx, "")
		fmt.Println(errors.Is(<-buffered, want), errors.Is(err, want) && time.Since(began) < time.Minute)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	check(ctx, context.DeadlineExceeded)

	ctx, cancel = context.WithCancel(context.Background())
	time.AfterFunc(100*time.Millisecond, cancel)
	check(ctx, context.Canceled)

	time.AfterFunc(100*time.Millisecond, func() { client.Close() })
	check(context.Background(), idmint.ErrClosed)
}
