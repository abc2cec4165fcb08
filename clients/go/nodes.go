package idmint

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// A node sends this header back, which shows that its answer is to this request and no other.
	echoHeader     = "Idmint-Echo"
	maxAnswerBytes = 32 << 20
	maxConnections = 256
	// Under the idle timeouts of usual proxies.
	idleTimeout = 50 * time.Second
)

// nodes is the nodes that a client was given, and the means to call them.
type nodes struct {
	Config
	// current is the node to ask first. Staying with one keeps the IDs rising.
	current   atomic.Int64
	transport *http.Transport
	// open ends when the client is closed.
	open context.Context
	end  context.CancelFunc
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func newNodes(config Config) (*nodes, error) {
	config, err := config.checked()
	if err != nil {
		return nil, err
	}
	tls, err := config.tlsConfig()
	if err != nil {
		return nil, err
	}
	n := &nodes{Config: config, transport: &http.Transport{
		// A connection that is being made outlives the request that began it.
		DialContext:         (&net.Dialer{Timeout: config.NodeTimeout}).DialContext,
		TLSHandshakeTimeout: config.NodeTimeout,
		TLSClientConfig:     tls,
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
		IdleConnTimeout:     idleTimeout,
		DisableCompression:  true,
	}}
	n.current.Store(rand.Int64N(int64(len(config.URLs))))
	n.open, n.end = context.WithCancel(context.Background())
	return n, nil
}

// limit gives the context of one call, which also ends at the timeout and when the client is closed.
func (n *nodes) limit(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	stop := context.AfterFunc(n.open, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (n *nodes) isClosed() bool {
	return n.open.Err() != nil
}

// send asks one node. If its answer is lost, the IDs in it are wasted.
func (n *nodes) send(ctx context.Context, index int, path, idempotencyKey string) (*answer, error) {
	ctx, cancel := context.WithTimeout(ctx, n.NodeTimeout)
	defer cancel()
	echo := strconv.FormatUint(rand.Uint64(), 16)
	// A POST to a new URL, so that no cache on the way can give one answer twice.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.URLs[index]+path+"&_="+echo, nil)
	if err != nil {
		return nil, err
	}
	if n.Token != "" {
		request.Header.Set("Authorization", "Bearer "+n.Token)
	}
	if idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", idempotencyKey)
	}
	request.Header.Set(echoHeader, echo)
	// Not an http.Client, which would follow redirects.
	response, err := n.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if echoed := response.Header.Get(echoHeader); echoed != "" && echoed != echo {
		return nil, errors.New("its answer is to another request")
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	if len(body) > maxAnswerBytes {
		err = errors.New("its answer is too long")
	}
	return &answer{response.StatusCode, response.Header, body}, err
}

func (n *nodes) close() {
	n.end()
	n.transport.CloseIdleConnections()
}
