// Command clients runs go-redis against a node. tests/it/redis_clients.rs has what it must print.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	ids := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[1], Password: os.Args[2]})
	fmt.Println(must(ids.Incr(ctx, "order").Result()), must(ids.IncrBy(ctx, "order", 10).Result()),
		must(ids.HIncrBy(ctx, "inbox", "ann", 3).Result()))

	pipeline := ids.TxPipeline()
	first, second := pipeline.Incr(ctx, "order"), pipeline.Incr(ctx, "order")
	must(pipeline.Exec(ctx))
	fmt.Println(first.Val(), second.Val())

	fmt.Println(must(ids.Do(ctx, "IDMINT.NEXT", "bill").Text()), must(ids.Incr(ctx, "large").Result()))
	fmt.Println(ids.Incr(ctx, "missing").Err())
	fmt.Println(ids.Set(ctx, "order", 0, 0).Err())
}
