// Package e2e drives the built binary against real etcd, kube-apiserver,
// kube-controller-manager and git http-backend.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
	"github.com/trueup-dev/trueup/internal/render"
)

var (
	scratch string
	binary  string

	// Most tests share one control plane, each in its own namespace and with its own agent.
	plain       = sharedCluster("plain", false)
	controlled  = sharedCluster("controlled", true)
	stopCluster []func()
	clustersMu  sync.Mutex
)

func TestMain(m *testing.M) {
	render.ServeIfWorker()
	flag.Parse()
	// The tests mostly wait, so more of them than there are cores can run at once.
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "test.parallel" })
	if !given {
		_ = flag.Set("test.parallel", "4")
	}
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if scratch, err = os.MkdirTemp("", "trueup-e2e-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)

	// The agent looks for sops and helm there.
	_ = os.Setenv("PATH", filepath.Join(sandbox.FindProjectRoot(), ".tools", "bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	binary = filepath.Join(scratch, "trueup")
	args := []string{"build", "-o", binary}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if _, err := sandbox.RunCommand(exec.CommandContext(context.Background(), "go", append(args, "../cmd/agent")...)); err != nil {
		return 0, err
	}
	code = m.Run()
	for _, stop := range stopCluster {
		stop()
	}
	return code, nil
}

// clusterOf gives a test the control plane that it runs on.
type clusterOf func(testing.TB) *sandbox.Cluster

func startCluster(dir string, controllers bool) (*sandbox.Cluster, error) {
	cluster, err := sandbox.StartCluster(dir)
	if err == nil && controllers {
		if err = cluster.StartControllers(); err != nil {
			cluster.Stop()
		}
	}
	return cluster, err
}

func sharedCluster(name string, controllers bool) clusterOf {
	start := sync.OnceValues(func() (*sandbox.Cluster, error) {
		cluster, err := startCluster(filepath.Join(scratch, name), controllers)
		if err == nil {
			clustersMu.Lock()
			defer clustersMu.Unlock()
			stopCluster = append(stopCluster, cluster.Stop)
		}
		return cluster, err
	})
	return func(tb testing.TB) *sandbox.Cluster {
		tb.Helper()
		cluster, err := start()
		require(tb, err)
		return cluster
	}
}

// private is for tests that need an empty cluster, or that disturb all of one.
func private(controllers bool) clusterOf {
	return func(tb testing.TB) *sandbox.Cluster {
		tb.Helper()
		cluster, err := startCluster(tb.TempDir(), controllers)
		require(tb, err)
		tb.Cleanup(cluster.Stop)
		return cluster
	}
}

// require ends a test on an error. A missing program skips it, but never under CI.
func require(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, sandbox.ErrNoProgram) && os.Getenv("CI") == "" {
		skip(tb, err.Error())
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// run runs a program to its end, in the project's root.
func run(tb testing.TB, env []string, name string, args ...string) (string, error) {
	tb.Helper()
	program, err := sandbox.FindProgram(name)
	require(tb, err)
	command := exec.CommandContext(tb.Context(), program, args...)
	command.Dir, command.Env = sandbox.FindProjectRoot(), append(os.Environ(), env...)
	return sandbox.RunCommand(command)
}

func mustRun(tb testing.TB, name string, args ...string) string {
	tb.Helper()
	out, err := run(tb, nil, name, args...)
	require(tb, err)
	return out
}

func writeFiles(tb testing.TB, dir string, contents files) {
	tb.Helper()
	for name, content := range contents {
		file := filepath.Join(dir, name)
		require(tb, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o644)))
	}
}

func expectText(tb testing.TB, got string, expected ...string) {
	tb.Helper()
	for _, want := range expected {
		if !strings.Contains(got, want) {
			tb.Errorf("want %q in:\n%s", want, got)
		}
	}
}

// skip says why, also without -v.
func skip(tb testing.TB, why string) {
	tb.Helper()
	fmt.Fprintf(os.Stderr, "skipping %s: %s\n", tb.Name(), why)
	tb.SkipNow()
}

// corpus returns the files of public manifests, which are not part of the project.
func corpus(tb testing.TB, name string) sandbox.Files {
	tb.Helper()
	root := os.Getenv("TRUEUP_CORPUS")
	if root == "" {
		root = filepath.Join(sandbox.FindProjectRoot(), "..", "shared", "corpus")
	}
	if _, err := os.Stat(filepath.Join(root, name)); err != nil {
		skip(tb, "the corpus "+name+" is absent; docs/development.md says where to get it")
	}
	files := sandbox.Files{}
	require(tb, filepath.WalkDir(filepath.Join(root, name), func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		relative, _ := filepath.Rel(root, path)
		files[filepath.ToSlash(relative)] = string(content)
		return err
	}))
	return files
}
