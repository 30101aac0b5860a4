package sandbox

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// Remote is a repository behind git http-backend, and a clone to push from.
type Remote struct {
	URL string
	// Work is the clone's directory.
	Work string
	// Bare is the served repository's.
	Bare string
	// Listings and Fetches count the requests for refs and for objects.
	Listings, Fetches atomic.Int64

	git       string
	server    *httptest.Server
	intercept atomic.Pointer[Interceptor]
}

// Interceptor stands before a server, to fail in some way or to pass a request on.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// StartRemote serves an empty repository whose default branch is main.
func StartRemote(dir string) (*Remote, error) {
	git, err := FindProgram("git")
	if err != nil {
		return nil, err
	}
	r := &Remote{git: git, Work: filepath.Join(dir, "deploy")}
	bare := filepath.Join(dir, "deploy.git")
	r.Bare = bare
	if err := os.MkdirAll(r.Work, 0o700); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--bare", "--initial-branch=main", bare},
		{"init", "--quiet", "--initial-branch=main"},
		{"remote", "add", "origin", bare},
		{"config", "user.name", "Sandbox"},
		{"config", "user.email", "sandbox@example.com"},
		{"config", "gc.auto", "0"},
		{"-C", bare, "config", "gc.auto", "0"},
	} {
		if _, err := r.RunGit(args...); err != nil {
			return nil, err
		}
	}

	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Logger: log.New(io.Discard, "", 0),
		Env: append([]string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, isolated...),
	}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			r.Listings.Add(1)
		} else {
			r.Fetches.Add(1)
		}
		if intercept := r.intercept.Load(); intercept != nil && *intercept != nil {
			(*intercept)(w, request, backend)
		} else {
			backend.ServeHTTP(w, request)
		}
	}))
	r.URL = r.server.URL + "/deploy.git"
	return r, nil
}

// isolated keeps the user's own settings, such as signing and hooks, out of the sandbox.
var isolated = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}

// Intercept puts an interceptor before the server. nil takes it away.
func (r *Remote) Intercept(intercept Interceptor) { r.intercept.Store(&intercept) }

// Handler serves the repository, for a server of another kind.
func (r *Remote) Handler() http.Handler { return r.server.Config.Handler }

// Close stops the server.
func (r *Remote) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// RunGit runs git in the clone.
func (r *Remote) RunGit(args ...string) (string, error) {
	command := exec.CommandContext(context.Background(), r.git, args...)
	command.Dir, command.Env = r.Work, append(os.Environ(), isolated...)
	out, err := RunCommand(command)
	return strings.TrimSpace(out), err
}

// Files maps paths to contents.
type Files map[string]string

// Deleted is the content that removes a file or a directory.
const Deleted = "\x00gone"

// Save changes the clone's files.
func (r *Remote) Save(files Files) (err error) {
	for name, content := range files {
		if content == Deleted {
			err = errors.Join(err, os.RemoveAll(filepath.Join(r.Work, name)))
		}
	}
	for name, content := range files {
		if file := filepath.Join(r.Work, name); content != Deleted {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600))
		}
	}
	return err
}

// Push commits changes to the clone's files, pushes them, and returns the revision.
func (r *Remote) Push(subject string, files Files) (string, error) {
	err := r.Save(files)
	for _, args := range [][]string{
		{"add", "--all"},
		{"commit", "--quiet", "--allow-empty", "--message", subject},
		{"push", "--quiet", "--force", "--set-upstream", "origin", "main"},
	} {
		if err == nil {
			_, err = r.RunGit(args...)
		}
	}
	if err != nil {
		return "", err
	}
	return r.RunGit("rev-parse", "HEAD")
}
