package source

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/trueup-dev/trueup/internal/redact"
)

// actionableError is an error that already names its remedy.
type actionableError string

func (a actionableError) Error() string { return string(a) }

// idleTimeoutError is the cause of an exchange that the server let stall.
type idleTimeoutError time.Duration

func (s idleTimeoutError) Error() string {
	return fmt.Sprintf("the server was silent for %s; check it, or raise the source's timeout", time.Duration(s))
}

var errTooLarge = errors.New("too large")

func newMissingCommitError(commit plumbing.Hash) error {
	return actionableError(fmt.Sprintf("no branch or tag of the repository has the commit %s; push it, or correct it", commit))
}

// pollError is a poll's error, fit to show.
type pollError struct {
	text string
	// listed is whether the server gave its refs; advised, whether a person has to act.
	listed, advised bool
}

func (f *pollError) Error() string { return f.text }

// IsUnreachable reports whether a poll failed before the source's own server had listed its refs.
func IsUnreachable(err error) bool {
	f, is := err.(*pollError) //nolint:errorlint // A wrapped one is a submodule's.
	return is && !f.listed
}

// IsRejected reports whether the server works and what it has will not do, as when a signature is missing.
func IsRejected(err error) bool {
	f, is := errors.AsType[*pollError](err)
	return is && f.listed && f.advised
}

// explainError words a failure. It never passes on a response's body, which go-git
// quotes and which may echo credentials. listed is whether the refs were read.
func (g *git) explainError(err error, listed bool) error {
	if unexpected, is := errors.AsType[*plumbing.UnexpectedError](err); is {
		err = unexpected.Err
	}
	return &pollError{
		text:   fmt.Sprintf("fetch %s: %s", redact.MaskURLCredentials(g.options.URL), g.login.hidden.Clean(describeCause(g.options, err, listed))),
		listed: listed, advised: errors.As(err, new(actionableError)),
	}
}

func describeCause(options Options, err error, listed bool) string {
	if known, is := errors.AsType[actionableError](err); is {
		return string(known)
	}
	if errors.As(err, new(idleTimeoutError)) {
		return err.Error()
	}
	if status, is := errors.AsType[*githttp.Err](err); is {
		return fmt.Sprintf("the server answered with status %d; check that it is up, and the URL", status.StatusCode())
	}
	if certificate, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Sprintf("%v; check the host's name, or put its CA in the source's secret, as ca.crt", certificate.Err)
	}
	if file, is := errors.AsType[*fs.PathError](err); is {
		return fmt.Sprintf("cannot use the cache in %s: %v; give cacheDir a writable place with room", options.CacheDir, file.Err)
	}
	if lookup, is := errors.AsType[*net.DNSError](err); is {
		return fmt.Sprintf("cannot look up the host %s; check the URL, and DNS", lookup.Name)
	}
	if network, is := errors.AsType[*net.OpError](err); is && network.Op == "remote error" {
		return fmt.Sprintf("the server ends the handshake with %v; check tls.crt and tls.key in the source's secret", network.Err)
	} else if is && network.Op == "proxyconnect" {
		return fmt.Sprintf("cannot reach the proxy: %v; check HTTPS_PROXY, HTTP_PROXY and NO_PROXY", network.Err)
	} else if is {
		return fmt.Sprintf("%v; check the URL, and that the server can be reached from here", network.Err)
	}
	switch {
	case errors.Is(err, errTooLarge):
		return fmt.Sprintf("the commit is larger than %d bytes; move large files out, or raise limits.repositorySize", options.MaxBytes)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return "the server has no such repository; check the URL, and for a private one the credentials"
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return "the server refuses access; check the URL, and for a private repository the credentials in its secret"
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		return "the repository is empty; push a commit"
	case listed:
		return fmt.Sprintf("%v; Trueup tries again at the next poll", err)
	}
	if request, is := errors.AsType[*url.Error](err); is {
		return fmt.Sprintf("%v; check the URL and its scheme", request.Err)
	}
	return "the answer is not that of a Git server with SHA-1 commits; use the URL that git clone takes"
}
