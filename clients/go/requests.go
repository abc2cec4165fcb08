package idmint

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
)

const (
	maxRange = 10_000_000
	maxBatch = 100_000
)

var errNonsense = errors.New("its answer makes no sense")

// A request says what to ask a node for, and how to read its answer.
type request[T any] struct {
	path           string
	idempotencyKey string
	// read gives errNonsense for an answer that no node would give. Any other error ends the call.
	read func(*answer) (T, error)
	// fault is set if the caller's arguments are wrong.
	fault error
}

// An idRange is the IDs start, start+stride and so on, count in all.
type idRange struct {
	start, count, stride int64
}

// cut splits off the first IDs, count of them at most.
func (r idRange) cut(count int64) (first, rest idRange) {
	if count >= r.count {
		return r, idRange{}
	}
	return idRange{r.start, count, r.stride}, idRange{r.start + count*r.stride, r.count - count, r.stride}
}

func rangeRequest(tag string, most int64) request[idRange] {
	return request[idRange]{
		path: fmt.Sprintf("/range/%s?count=%d", url.PathEscape(tag), most),
		read: func(a *answer) (idRange, error) {
			var given struct {
				Start         int64 `json:",string"`
				Count, Stride int64
			}
			if json.Unmarshal(a.body, &given) != nil || min(given.Start, given.Count, given.Stride) < 1 ||
				given.Count > most || given.Count-1 > (math.MaxInt64-given.Start)/given.Stride {
				return idRange{}, errNonsense
			}
			return idRange{given.Start, given.Count, given.Stride}, nil
		},
	}
}

func snowflakesRequest(tag string, count int) request[[]int64] {
	path := strings.TrimSuffix("/snowflake/"+url.PathEscape(tag), "/")
	return request[[]int64]{
		path:  fmt.Sprintf("%s?count=%d", path, count),
		read:  func(a *answer) ([]int64, error) { return a.ids(count) },
		fault: checkCount(count, maxBatch),
	}
}

func textsRequest(tag string, count int) request[[]string] {
	return request[[]string]{
		path:           fmt.Sprintf("/segment/%s?count=%d", url.PathEscape(tag), count),
		idempotencyKey: freshKey(),
		read:           func(a *answer) ([]string, error) { return a.texts(count) },
		fault:          cmp.Or(checkName("tag", tag), checkCount(count, maxBatch)),
	}
}

func sequenceRequest(tag, key string) request[[]int64] {
	return request[[]int64]{
		// It may be an exact sequence, which must not waste a number that is text.
		path:           fmt.Sprintf("/sequence/%s/%s?count=1&integers=true", url.PathEscape(tag), url.PathEscape(key)),
		idempotencyKey: freshKey(),
		read:           func(a *answer) ([]int64, error) { return a.ids(1) },
		fault:          cmp.Or(checkName("tag", tag), checkName("key", key)),
	}
}

func numberRequest(asked NumberRequest) request[[]string] {
	r := request[[]string]{
		path: fmt.Sprintf("/sequence/%s/%s?count=1", url.PathEscape(asked.Tag), url.PathEscape(asked.Key)),
		// The node drops one pair of quotes, and the key may have its own.
		idempotencyKey: `"` + cmp.Or(asked.IdempotencyKey, freshKey()) + `"`,
		read: func(a *answer) ([]string, error) {
			texts, err := a.texts(1)
			if err == nil && a.header.Get("Idmint-Replayed") == "" {
				return nil, ErrWrongMode.with("%q is not an exact sequence", asked.Tag)
			}
			return texts, err
		},
		fault: checkName("tag", asked.Tag),
	}
	if asked.Key == "" {
		r.path = fmt.Sprintf("/segment/%s?count=1", url.PathEscape(asked.Tag))
	}
	if asked.Date != "" {
		r.path += "&date=" + url.QueryEscape(asked.Date)
	}
	if hasControl(asked.IdempotencyKey) {
		r.fault = ErrBadRequest.with("the idempotency key has a control character")
	}
	return r
}

func checkName(what, name string) error {
	if name == "" {
		return ErrBadRequest.with("the %s is empty", what)
	}
	return nil
}

func checkCount(count, most int) error {
	if count < 1 || count > most {
		return ErrBadRequest.with("count must be from 1 to %d", most)
	}
	return nil
}

func freshKey() string {
	var key [16]byte
	if _, err := rand.Read(key[:]); err != nil {
		panic("idmint: the system has no random numbers: " + err.Error())
	}
	return hex.EncodeToString(key[:])
}

// lines needs a newline after each ID, so that one that was cut short is not taken for another.
func (a *answer) lines(count int) ([]string, error) {
	lines := strings.SplitN(string(a.body), "\n", count+1)
	if len(lines) != count+1 || lines[count] != "" {
		return nil, errNonsense
	}
	return lines[:count], nil
}

func (a *answer) ids(count int) ([]int64, error) {
	lines, err := a.lines(count)
	ids := make([]int64, len(lines))
	for i, line := range lines {
		if ids[i], err = strconv.ParseInt(line, 10, 64); err != nil || ids[i] < 1 {
			return nil, errNonsense
		}
	}
	return ids, err
}

func (a *answer) texts(count int) ([]string, error) {
	if a.header.Get("Idmint-Business-Numbers") == "" {
		if _, err := a.ids(count); err != nil {
			return nil, err
		}
	}
	return a.lines(count)
}
