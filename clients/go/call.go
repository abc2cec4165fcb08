package idmint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	firstPause           = 10 * time.Millisecond
	maxPause             = 500 * time.Millisecond
	maxRetryAfterSeconds = 60
)

// errNoAnswer ends a round in which no node answered or refused.
var errNoAnswer = errors.New("no node answered")

// A call is one request, and how each node has failed it so far.
type call[T any] struct {
	nodes   *nodes
	request request[T]
	pause   time.Duration
	// mu guards failures, which the callers who wait for a refill read too.
	mu       sync.Mutex
	failures []failure
}

type failure struct {
	cause string
	code  Code
	// restsUntil is the time before which the node has asked not to get this request again.
	restsUntil time.Time
}

func newCall[T any](n *nodes, r request[T]) *call[T] {
	return &call[T]{nodes: n, request: r, pause: firstPause, failures: make([]failure, len(n.URLs))}
}

// ask asks round after round, until a node answers or refuses, or the call's time is up.
func ask[T any](ctx context.Context, n *nodes, r request[T]) (none T, _ error) {
	if n.isClosed() {
		return none, errClosed()
	}
	if r.fault != nil {
		return none, r.fault
	}
	ctx, release := n.limit(ctx)
	defer release()
	c := newCall(n, r)
	for {
		if result, err := c.round(ctx); err != errNoAnswer {
			return result, err
		}
		if c.isHopeless(ctx) || !c.waitForNextRound(ctx) {
			return none, c.unavailable(ctx)
		}
	}
}

// round asks each node once, until one answers.
func (c *call[T]) round(ctx context.Context) (none T, _ error) {
	var refusal error
	first, count := int(c.nodes.current.Load()), len(c.failures)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		index := (first + i) % count
		if time.Now().Before(c.failures[index].restsUntil) {
			continue
		}
		var failed failure
		answer, err := c.nodes.send(ctx, index, c.request.path, c.request.idempotencyKey)
		switch {
		case errors.Is(ctx.Err(), context.Canceled) && err != nil:
			return none, errNoAnswer
		case errors.Is(err, context.DeadlineExceeded):
			// An earlier cause says more.
			failed = c.failures[index]
		case err != nil:
			failed.cause = err.Error()
		case answer.status == http.StatusOK:
			result, err := c.request.read(answer)
			if err != errNonsense {
				c.nodes.current.Store(int64(index))
				return result, err
			}
			failed.cause = err.Error()
		default:
			if failed, err = answer.failure(); err != nil {
				// Another node may have a newer token or release, or the tag's last IDs.
				refusal = cmp.Or(refusal, err)
				continue
			}
		}
		c.mu.Lock()
		c.failures[index] = failed
		c.mu.Unlock()
		c.nodes.current.CompareAndSwap(int64(index), int64((index+1)%count))
	}
	return none, cmp.Or(refusal, errNoAnswer)
}

// failure reads an answer other than 200. It gives an error if that is the node's own refusal.
func (a *answer) failure() (failure, error) {
	failed := failure{cause: fmt.Sprintf("it answered %d", a.status)}
	var problem struct {
		Code   Code
		Detail string
	}
	if json.Unmarshal(a.body, &problem) == nil && problem.Code != "" && problem.Detail != "" {
		if a.status/100 == 4 && a.status != http.StatusTooManyRequests {
			return failed, problem.Code.with("%s", problem.Detail)
		}
		failed = failure{cause: fmt.Sprintf("%s [%s]", problem.Detail, problem.Code), code: problem.Code}
	}
	if seconds, err := strconv.Atoi(a.header.Get("Retry-After")); err == nil && seconds > 0 {
		failed.restsUntil = time.Now().Add(time.Duration(min(seconds, maxRetryAfterSeconds)) * time.Second)
	}
	return failed, nil
}

// rest is how long no node may be asked.
func (c *call[T]) rest() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	shortest := maxRetryAfterSeconds * time.Second
	for _, failed := range c.failures {
		shortest = min(shortest, time.Until(failed.restsUntil))
	}
	return max(shortest, 0)
}

// isHopeless reports whether no node may be asked before the context's deadline.
func (c *call[T]) isHopeless(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	rest := c.rest()
	return rest > 0 && rest >= time.Until(deadline)
}

// waitForNextRound reports false if the context ends first. The pause is random, and doubles each time.
func (c *call[T]) waitForNextRound(ctx context.Context) bool {
	timer := time.NewTimer(max(c.pause/2+rand.N(c.pause/2), c.rest()))
	defer timer.Stop()
	c.pause = min(2*c.pause, maxPause)
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// unavailable is the error for a caller who can wait no longer.
func (c *call[T]) unavailable(ctx context.Context) error {
	if c.nodes.isClosed() {
		return errClosed()
	}
	err := &Error{Code: ErrStoreUnavailable, RetryAfter: c.rest(), cause: ctx.Err()}
	c.mu.Lock()
	defer c.mu.Unlock()
	var causes []string
	for index, failed := range c.failures {
		causes = append(causes, c.nodes.URLs[index]+": "+cmp.Or(failed.cause, "no answer in time"))
		if failed.code == ErrQuota {
			err.Code = ErrQuota
		}
	}
	err.Detail = "no node gave IDs: " + strings.Join(causes, "; ")
	return err
}
