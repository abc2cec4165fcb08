package idmint

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"os"
	"strings"
	"time"
)

// Config is the settings of a [Client]. Only URLs is needed; a zero value means the default.
type Config struct {
	// URLs are those of the nodes, such as "http://ids-1:8080".
	URLs []string
	// Token is a token with the role "issue", if the nodes need one.
	Token string
	// TLSCA names a PEM file of certificate authorities, to trust in place of the system's.
	TLSCA string
	// Step is the smallest range to ask for, up to 10,000,000. The default is 1,000.
	Step int
	// BufferWindow is how long a range should last at the current demand. The default is 10 minutes.
	BufferWindow time.Duration
	// Timeout is how long a call may take, with all its retries. The default is 5 seconds.
	Timeout time.Duration
	// NodeTimeout is how long one node may take before the next is asked. The default is 1 second.
	NodeTimeout time.Duration
}

// checked gives a copy with the defaults filled in, and URLs that do not end in a slash.
func (c Config) checked() (Config, error) {
	c.Token = strings.TrimSpace(c.Token)
	c.Step = cmp.Or(c.Step, 1_000)
	c.BufferWindow = cmp.Or(c.BufferWindow, 10*time.Minute)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.NodeTimeout = cmp.Or(c.NodeTimeout, time.Second)
	switch {
	case len(c.URLs) == 0:
		return c, ErrBadConfig.with("a client needs the URL of at least one node")
	case hasControl(c.Token):
		return c, ErrBadConfig.with("the token has characters that a header cannot carry")
	case c.Step < 1 || c.Step > maxRange:
		return c, ErrBadConfig.with("Step must be from 1 to %d", maxRange)
	case min(c.BufferWindow, c.Timeout, c.NodeTimeout) < 0:
		return c, ErrBadConfig.with("a duration is negative")
	}
	given := c.URLs
	c.URLs = nil
	for index, text := range given {
		base := strings.TrimRight(strings.TrimSpace(text), "/")
		parsed, err := url.Parse(base)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" ||
			parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(base, "?#") {
			// The message does not repeat the URL, which may hold a password.
			return c, ErrBadConfig.with("node URL %d must look like http://HOST:PORT, with no user and no query", index+1)
		}
		c.URLs = append(c.URLs, base)
	}
	return c, nil
}

func (c Config) tlsConfig() (*tls.Config, error) {
	if c.TLSCA == "" {
		return nil, nil
	}
	file, err := os.ReadFile(c.TLSCA)
	if err != nil {
		return nil, ErrBadConfig.with("TLSCA: %v", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(file), "\ufeff"))) {
		return nil, ErrBadConfig.with("TLSCA: %s has no certificate in PEM", c.TLSCA)
	}
	return &tls.Config{RootCAs: authorities}, nil
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}
