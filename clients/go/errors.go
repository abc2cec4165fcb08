package idmint

import (
	"fmt"
	"time"
)

// Code is the code of an error in the HTTP API. Test for one with [errors.Is]. A node may give a code
// that has no constant here.
type Code string

// The codes that a program is likely to act on.
const (
	// ErrBadRequest means that an argument is not valid.
	ErrBadRequest Code = "bad_request"
	// ErrBadConfig means that a setting of the client, or of the nodes, is wrong.
	ErrBadConfig Code = "bad_config"
	// ErrUnauthorized means that the token is missing or wrong.
	ErrUnauthorized Code = "unauthorized"
	// ErrForbidden means that the token does not cover the tag.
	ErrForbidden Code = "forbidden"
	// ErrUnknownTag means that no tag has this name.
	ErrUnknownTag Code = "unknown_tag"
	// ErrTagRetired means that the tag has been retired.
	ErrTagRetired Code = "tag_retired"
	// ErrWrongMode means that the call does not serve this kind of tag.
	ErrWrongMode Code = "wrong_mode"
	// ErrExhausted means that the tag has reached its limit.
	ErrExhausted Code = "exhausted"
	// ErrIdempotencyConflict means that the idempotency key has been used for another request.
	ErrIdempotencyConflict Code = "idempotency_conflict"
	// ErrQuota means that the token has used up this minute's IDs.
	ErrQuota Code = "quota"
	// ErrStoreUnavailable means that no node gave IDs in time.
	ErrStoreUnavailable Code = "store_unavailable"
	// ErrClosed means that the client has been closed.
	ErrClosed Code = "closed"
)

func (c Code) Error() string {
	return string(c)
}

func (c Code) with(format string, arguments ...any) *Error {
	return &Error{Code: c, Detail: fmt.Sprintf(format, arguments...)}
}

// Error says why a call failed.
type Error struct {
	Code Code
	// Detail names the cause, for people. Its wording may change.
	Detail string
	// RetryAfter is how long every node has asked to be left alone, if they all have.
	RetryAfter time.Duration
	// cause is the context's error, if that ended the call.
	cause error
}

func (e *Error) Error() string {
	return fmt.Sprintf("idmint: %s [%s]", e.Detail, e.Code)
}

// Is reports whether target is this error's [Code].
func (e *Error) Is(target error) bool {
	return target == e.Code
}

// Unwrap gives the context's error, if a deadline or a cancellation ended the call.
func (e *Error) Unwrap() error {
	return e.cause
}

// Transient reports whether the same call may succeed later, with nothing changed.
func (e *Error) Transient() bool {
	return e.Code == ErrStoreUnavailable || e.Code == ErrQuota
}

func errClosed() *Error {
	return ErrClosed.with("the client is closed")
}
