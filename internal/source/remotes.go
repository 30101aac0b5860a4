package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/trueup-dev/trueup/internal/redact"
)

// Remotes fetches what a source's kustomizations name outside it, from the allowed
// hosts only. Calls may run at once, but not two for one repository and ref.
type Remotes struct {
	options Options
	allowed []string
	// limit bounds a file, a chart and a chart repository's index.
	limit int64

	mu    sync.Mutex
	bases map[string]*git
}

// NewRemotes takes the source's options, and globs of the hosts that are allowed beside its own.
func NewRemotes(options Options, allowed []string, limit int64) *Remotes {
	options.CacheDir = filepath.Join(options.CacheDir, "remotes")
	return &Remotes{options: options, allowed: allowed, limit: limit, bases: map[string]*git{}}
}

// checkHost checks a host, and reports whether the source's credentials are for it.
func (r *Remotes) checkHost(address *url.URL) (trusted bool, err error) {
	own, _ := ParseURL(r.options.URL)
	host := strings.ToLower(address.Hostname())
	if own != nil && strings.EqualFold(own.Hostname(), host) {
		return isSameHost(own, address), nil
	}
	if slices.ContainsFunc(r.allowed, func(glob string) bool {
		matched, _ := path.Match(strings.ToLower(glob), host)
		return matched
	}) {
		return false, nil
	}
	return false, actionableError(fmt.Sprintf("the host %s is not allowed; add it to the source's allowedHosts", redact.SanitizeLine(host)))
}

func (r *Remotes) getCacheDirectory(sort string, parts ...string) string {
	return filepath.Join(r.options.CacheDir, fmt.Sprintf("%s-%.8x", sort, sha256.Sum256([]byte(strings.Join(parts, " ")))))
}

// FetchBase returns a repository at a branch, a tag or a commit. Its tree can be read until the next call for the same.
func (r *Remotes) FetchBase(ctx context.Context, address, ref string) (Snapshot, error) {
	parsed, err := ParseURL(address)
	if err != nil {
		return Snapshot{}, errors.New("its URL is not one of HTTP, HTTPS or SSH; correct it")
	}
	trusted, err := r.checkHost(parsed)
	if err != nil {
		return Snapshot{}, err
	}
	r.mu.Lock()
	dir := r.getCacheDirectory("base", address, ref)
	if r.bases[dir] == nil {
		r.bases[dir] = newGit(Options{
			URL: r.withUser(parsed, trusted, address), Ref: Ref{name: ref}, Secret: r.options.Secret, CacheDir: dir, Timeout: r.options.Timeout, MaxBytes: r.options.MaxBytes,
		})
		r.bases[dir].login.public = !trusted
	}
	base := r.bases[dir]
	r.mu.Unlock()
	if plumbing.IsHash(ref) {
		return base.FetchRevision(ctx, ref)
	}
	return base.Poll(ctx)
}

// withUser passes on the credentials that are in the source's own URL.
func (r *Remotes) withUser(parsed *url.URL, trusted bool, address string) string {
	if own, _ := ParseURL(r.options.URL); trusted && parsed.User == nil && own.Scheme == parsed.Scheme {
		with := *parsed
		with.User = own.User
		return with.String()
	}
	return address
}

// FetchFile returns what a URL holds. Each host on the way must be allowed.
func (r *Remotes) FetchFile(ctx context.Context, address string) ([]byte, error) {
	const maxRedirects = 10
	for range maxRedirects {
		content, next, err := r.get(ctx, address)
		if next == "" {
			return content, err
		}
		address = next
	}
	return nil, errors.New("it redirects in a circle; correct the URL")
}

func (r *Remotes) get(ctx context.Context, address string) (content []byte, redirect string, err error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, "", errors.New("its URL is not one of HTTP or HTTPS; correct it")
	}
	trusted, err := r.checkHost(parsed)
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, r.options.Timeout, idleTimeoutError(r.options.Timeout))
	defer cancel()
	l := &authenticator{secret: r.options.Secret, public: !trusted}
	defer l.close()
	response, err := l.get(ctx, r.withUser(parsed, trusted, address))
	if err == nil {
		defer response.Body.Close()
		content, err = io.ReadAll(io.LimitReader(response.Body, r.limit+1))
	}
	if err != nil {
		return nil, "", errors.New(l.hidden.Clean(describeCause(r.options, cmp.Or(context.Cause(ctx), err), true)))
	}
	switch next, locationErr := response.Location(); {
	case response.StatusCode/100 == 3 && locationErr == nil && (next.Scheme == "https" || parsed.Scheme == "http"):
		return nil, next.String(), nil
	case response.StatusCode != http.StatusOK:
		return nil, "", fmt.Errorf("the server answered with status %d; check the URL", response.StatusCode)
	case int64(len(content)) > r.limit:
		return nil, "", fmt.Errorf("it has more than %d bytes; raise limits.fileSize", r.limit)
	}
	return content, "", nil
}

// get makes one request, and follows no redirect.
func (l *authenticator) get(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if err := l.load(request.URL); err != nil {
		return nil, err
	}
	auth, err := l.prepareHTTP(ctx, request.URL)
	if err != nil {
		return nil, err
	}
	if method, has := auth.(githttp.AuthMethod); has {
		method.SetAuth(request)
	}
	client := http.Client{Transport: l.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return client.Do(request)
}

// Drop removes from the cache a base, or the named chart, that nothing needs any more.
func (r *Remotes) Drop(address, chart, ref string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir := r.getCacheDirectory("base", address, ref)
	if base := r.bases[dir]; base != nil {
		_ = base.Close()
	}
	delete(r.bases, dir)
	_, _ = os.RemoveAll(dir), os.Remove(r.getCacheDirectory("chart", address, chart, ref))
}

// Discard throws all that is cached away. No tree may be in use.
func (r *Remotes) Discard() {
	r.Close()
	_ = os.RemoveAll(r.options.CacheDir)
}

// Close releases the caches' files.
func (r *Remotes) Close() {
	for _, base := range r.bases {
		_ = base.Close()
	}
	clear(r.bases)
}
