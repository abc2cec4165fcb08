// Package idmint takes unique 64-bit IDs from idmint nodes.
//
// Make one [Client] and share it. It asks a node for ranges ahead of need, and another node when that
// one fails. So an ID costs no network call, and a program goes on without any node for as long as its
// buffer lasts.
//
// A call ends at the client's timeout, or when its context does if that is sooner. It fails with an
// [*Error].
package idmint

import (
	"context"
	"sync"
	"sync/atomic"
)

// Once a client has this many tags it forgets them. A Tag that the program holds goes on working.
const maxTags = 100_000

// Client takes IDs from a list of nodes that share one store. Goroutines may share it.
type Client struct {
	nodes *nodes
	// tags maps names to *Tag.
	tags     sync.Map
	tagCount atomic.Int64
}

// New checks the settings. Nothing connects until an ID is needed.
func New(config Config) (*Client, error) {
	nodes, err := newNodes(config)
	if err != nil {
		return nil, err
	}
	return &Client{nodes: nodes}, nil
}

// Tag gives the buffer of a segment tag. An unknown tag is reported when the buffer is used.
func (c *Client) Tag(name string) *Tag {
	if tag, ok := c.tags.Load(name); ok {
		return tag.(*Tag)
	}
	if c.tagCount.Add(1) > maxTags {
		c.tagCount.Store(1)
		c.tags.Range(func(name, _ any) bool {
			c.tags.Delete(name)
			return true
		})
	}
	tag, _ := c.tags.LoadOrStore(name, newTag(name, c.nodes))
	return tag.(*Tag)
}

// Next gives the next ID of a segment tag. In a loop, [Tag.Next] is faster.
func (c *Client) Next(ctx context.Context, tag string) (int64, error) {
	return c.Tag(tag).Next(ctx)
}

// Batch gives exactly count IDs of a segment tag, from its buffer, or an error and none.
func (c *Client) Batch(ctx context.Context, tag string, count int) ([]int64, error) {
	return c.Tag(tag).Batch(ctx, count)
}

// Snowflake gives the next ID of a snowflake tag or, if tag is empty, of the layout "twitter".
func (c *Client) Snowflake(ctx context.Context, tag string) (int64, error) {
	return only(c.Snowflakes(ctx, tag, 1))
}

// Snowflakes gives exactly count snowflakes, in one request.
func (c *Client) Snowflakes(ctx context.Context, tag string, count int) ([]int64, error) {
	return ask(ctx, c.nodes, snowflakesRequest(tag, count))
}

// NextText gives the tag's next ID as it is printed, such as a business number.
func (c *Client) NextText(ctx context.Context, tag string) (string, error) {
	return only(c.BatchText(ctx, tag, 1))
}

// BatchText gives exactly count IDs as they are printed, in one request.
func (c *Client) BatchText(ctx context.Context, tag string, count int) ([]string, error) {
	return ask(ctx, c.nodes, textsRequest(tag, count))
}

// Sequence gives the next value of a key of a sequence tag.
func (c *Client) Sequence(ctx context.Context, tag, key string) (int64, error) {
	return only(ask(ctx, c.nodes, sequenceRequest(tag, key)))
}

// NumberRequest asks for one number of an exact sequence.
type NumberRequest struct {
	Tag string
	// Key names the series. It is empty if the tag's format shows no key.
	Key string
	// IdempotencyKey is a name for the document, such as its order's ID. Each call under it gets the
	// same number. Without one, only this call's own retries do.
	IdempotencyKey string
	// Date is the document's date, such as "2026-03-31", if that is not today.
	Date string
}

// Number gives the next number of an exact sequence, as it is printed.
func (c *Client) Number(ctx context.Context, request NumberRequest) (string, error) {
	return only(ask(ctx, c.nodes, numberRequest(request)))
}

// Close wastes the buffers, and ends the refills, the connections and the calls that wait. Later calls
// fail with [ErrClosed]. It always returns nil.
func (c *Client) Close() error {
	c.nodes.close()
	c.tags.Range(func(_, tag any) bool {
		tag.(*Tag).clear()
		return true
	})
	return nil
}

func only[T any](values []T, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	return values[0], nil
}
