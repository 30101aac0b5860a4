// Package source turns a Git remote, or a local directory, into a revision and a read-only file tree.
package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// Source is not safe for concurrent use.
type Source interface {
	// Poll returns what the source stands at now.
	Poll(ctx context.Context) (Snapshot, error)
	// FetchRevision returns an earlier revision, and GetCached does so without asking anyone.
	FetchRevision(ctx context.Context, revision string) (Snapshot, error)
	GetCached(revision string) (Snapshot, error)
	// Discard throws the cache away, after a read from it has failed.
	Discard() error
	Close() error
}

// Options describe one source.
type Options struct {
	URL string
	Ref Ref
	// Secret holds the credentials, and Keys those whose signatures count. Both are read for each poll.
	Secret, Keys Secret
	Verify       Verify
	Submodules   bool
	// CacheDir is this source's alone, and may be wiped at any time.
	CacheDir string
	// Timeout is how long the remote may stay silent.
	Timeout time.Duration
	// MaxBytes limits what one fetch may bring.
	MaxBytes int64
	// DebouncePeriod is how long a local directory must stay as it is before anything is pruned.
	DebouncePeriod time.Duration
	// OnNewCommit, if set, is called when a poll finds a new commit, before it is fetched.
	OnNewCommit func()
	// OnChange, if set, is called when a local directory is worth a poll.
	OnChange func()
}

// Snapshot is one revision. Its tree can be read until the next call on its Source.
type Snapshot struct {
	Revision string
	Subject  string
	Tree     filetree.Tree
	// Commits is nil for a local directory.
	Commits  Commits
	Debounce Debounce
}

// Debounce is set for files that may be half saved, so that what they lack must not be pruned at once.
type Debounce struct {
	// Period is how long they must stay as they are first.
	Period time.Duration
	// EmptyFile is a manifest that has no content yet.
	EmptyFile string
}

// Open returns a source that has read nothing yet.
func Open(options Options) Source {
	if dir, local := ParseLocalDir(options.URL); local {
		return &directory{root: dir, options: options}
	}
	return newGit(options)
}

// ParseLocalDir returns the directory that a URL stands for, if it does.
func ParseLocalDir(address string) (string, bool) {
	dir, explicit := strings.CutPrefix(address, "file://")
	return dir, explicit || filepath.IsAbs(dir) || regexp.MustCompile(`^\.\.?(/|$)`).MatchString(dir)
}

var scpStyle = regexp.MustCompile(`^([\w.-]+)@([\w.-]+|\[[0-9a-fA-F:]+\]):(.+)$`)

// ParseURL reads the URL of a remote. One in scp's style gets the scheme ssh, and a path with no leading slash.
// An error never quotes the URL, as a malformed one cannot be rid of its password.
func ParseURL(address string) (*url.URL, error) {
	if parts := scpStyle.FindStringSubmatch(address); parts != nil && !strings.Contains(parts[3], "@") {
		return &url.URL{Scheme: "ssh", User: url.User(parts[1]), Host: parts[2], Path: parts[3]}, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" && parsed.Scheme != "ssh" {
		return nil, errors.New("expected a URL such as https://git.example.com/team/deploy.git or git@git.example.com:team/deploy.git, " +
			"or a directory such as ./deploy; percent-encode any special character in a password")
	}
	if parsed.RawQuery != "" || parsed.Fragment != "" || strings.Contains(parsed.Path, "@") {
		return nil, errors.New("the URL may not have ?, # or @ after its host; set the branch apart, and percent-encode any special character in a password")
	}
	if _, hasPassword := parsed.User.Password(); hasPassword && parsed.Scheme == "ssh" {
		return nil, errors.New("SSH takes a key, not a password; put that in the source's secret, as identity")
	}
	return parsed, nil
}

// NewFixed returns a source that has one snapshot, or for the zero Snapshot none.
func NewFixed(snapshot Snapshot) Source { return fixed{snapshot} }

type fixed struct{ snapshot Snapshot }

func (f fixed) Poll(context.Context) (Snapshot, error) { return f.GetCached(f.snapshot.Revision) }
func (f fixed) FetchRevision(_ context.Context, revision string) (Snapshot, error) {
	return f.GetCached(revision)
}
func (fixed) Discard() error { return errNotCached }
func (fixed) Close() error   { return nil }

func (f fixed) GetCached(revision string) (Snapshot, error) {
	if revision != f.snapshot.Revision || f.snapshot.Tree == nil {
		return Snapshot{}, fmt.Errorf("revision %s: %w", revision, errNotCached)
	}
	return f.snapshot, nil
}
