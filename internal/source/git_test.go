package source

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/filetree"
)

func TestCacheStartsAfreshAfterManyCommits(t *testing.T) {
	remote, err := sandbox.StartRemote(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer remote.Close()
	g := newGit(Options{URL: remote.URL, CacheDir: t.TempDir(), Timeout: 1 << 40, MaxBytes: 1 << 30})
	defer g.Close()
	most, files := 0, 0
	for i := range maxCachedCommits + 10 {
		revision, err := remote.Push("Count", sandbox.Files{"count": fmt.Sprint(i)})
		if snapshot, pollErr := g.Poll(t.Context()); err != nil || pollErr != nil || snapshot.Revision != revision {
			t.Fatalf("commit %d: %v, %v", i, err, pollErr)
		}
		if i%(maxCachedCommits/2) == 9 {
			files = 0
			_ = filepath.WalkDir(g.options.CacheDir, func(string, fs.DirEntry, error) error { files++; return nil })
			most = max(most, files)
		}
	}
	if files > most/5 || remote.Fetches.Load() != maxCachedCommits+10 {
		t.Errorf("the cache has %d files after %d at most, and there were %d fetches", files, most, remote.Fetches.Load())
	}
}

func TestCredentialsStayOnTheirHost(t *testing.T) {
	for _, c := range []struct {
		parent, module, url string
		trusted             bool
	}{
		{"https://u:p@a.example/team/x.git", "../y.git", "https://u:p@a.example/team/y.git", true},
		{"https://u:p@a.example/x", "https://A.example:443/y", "https://u:p@A.example:443/y", true},
		{"git@a.example:team/x.git", "../../other/y.git", "git@a.example:other/y.git", true},
		{"https://a.example/x", "git@a.example:y", "git@a.example:y", true},
		{"https://u:p@a.example/x", "http://a.example/y", "http://a.example/y", false},
		{"https://u:p@a.example/x", "https://a.example:8443/y", "https://a.example:8443/y", false},
		{"https://u:p@a.example/x", "https://a.example.b.example/y", "https://a.example.b.example/y", false},
		{"git@a.example:x", "https://a.example/y", "https://a.example/y", false},
	} {
		module, err := newGit(Options{URL: c.parent, CacheDir: t.TempDir()}).getSubmoduleRemote("m", c.module)
		if err != nil || module.options.URL != c.url || module.login.public == c.trusted {
			t.Errorf("%s in %s gives %+v, %v", c.module, c.parent, module, err)
		}
	}
}

func started(t *testing.T) (*sandbox.Remote, *git, string) {
	t.Helper()
	remote, err := sandbox.StartRemote(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(remote.Close)
	g := newGit(Options{URL: remote.URL, CacheDir: t.TempDir(), Timeout: 1 << 40, MaxBytes: 1 << 30, Submodules: true})
	t.Cleanup(func() { g.Close() })
	first := push(t, remote, sandbox.Files{"a": "1"})
	if _, err := g.Poll(t.Context()); err != nil {
		t.Fatal(err)
	}
	return remote, g, first
}

func push(t *testing.T, remote *sandbox.Remote, files sandbox.Files) string {
	t.Helper()
	revision, err := remote.Push("Change", files)
	if err != nil {
		t.Fatal(err)
	}
	return revision
}

// refuse has the server fail the fetches whose request holds a text.
func refuse(remote *sandbox.Remote, text string) {
	remote.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(text)) {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func TestFailedFetchKeepsTheCache(t *testing.T) {
	remote, g, first := started(t)
	push(t, remote, sandbox.Files{"a": "2"})
	refuse(remote, "want ")
	_, pollErr := g.Poll(t.Context())
	if _, err := g.GetCached(first); pollErr == nil || err != nil {
		t.Errorf("the poll gave %v, and then the cache %v", pollErr, err)
	}
}

func TestAnyCommitComesFromAServerThatGivesOnlyFreshClones(t *testing.T) {
	remote, g, first := started(t)
	second := push(t, remote, sandbox.Files{"a": "2"})
	refuse(remote, "have ")
	_, err := g.FetchRevision(t.Context(), second)
	if _, firstErr := g.GetCached(first); err != nil || firstErr != nil {
		t.Error(err, firstErr)
	}
}

func TestSubmoduleOutsideTheRepositoryIsRefused(t *testing.T) {
	remote, g, _ := started(t)
	push(t, remote, sandbox.Files{".gitmodules": "[submodule \"x\"]\npath = /vendor/x\nurl = ../x.git\n"})
	if _, err := g.Poll(t.Context()); !errors.Is(err, filetree.ErrOutside) {
		t.Error(err)
	}
}

func TestLargeFileIsNotReadIntoMemory(t *testing.T) {
	const size = 40 << 20
	remote, g, _ := started(t)
	large := strings.Repeat("0123456789", size/10)
	push(t, remote, sandbox.Files{"large": large})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := g.Poll(t.Context())
	if runtime.ReadMemStats(&after); err != nil || after.TotalAlloc-before.TotalAlloc > size/4 {
		t.Errorf("the fetch allocated %d bytes, and gave %v", after.TotalAlloc-before.TotalAlloc, err)
	}
	push(t, remote, sandbox.Files{"large": large + "more"})
	snapshot, err := g.Poll(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if content, err := snapshot.Tree.Read("large", 2*size); err != nil || string(content) != large+"more" {
		t.Errorf("after a change it has %d bytes: %v", len(content), err)
	}
}

func TestSilentConnectionIsNotUsedAgain(t *testing.T) {
	remote, g, _ := started(t)
	var dead atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if dead.CompareAndSwap(nil, r.RemoteAddr); dead.Load() == r.RemoteAddr {
			<-r.Context().Done()
			return
		}
		remote.Handler().ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	g.login.secret = Secret{Read: func() (map[string][]byte, error) { return map[string][]byte{"caFile": ca}, nil }}
	g.options.URL, g.options.Timeout = server.URL+"/deploy.git", 200*time.Millisecond
	for dead.Load() == nil {
		if _, err := g.Poll(t.Context()); err == nil || !strings.Contains(err.Error(), "silent") {
			t.Fatal(err)
		}
	}
	g.options.Timeout = time.Minute
	if _, err := g.Poll(t.Context()); err != nil {
		t.Error(err)
	}
}
