package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// testEnv is one test's repository, namespace and agent. In every text that a
// test gives it, $NS stands for its namespace, which is also its agent's name.
type testEnv struct {
	t       testing.TB
	cluster *sandbox.Cluster
	client  dynamic.Interface
	remote  *sandbox.Remote
	ns, dir string
	// name is the agent's, which only a Helm release changes.
	name string
	// binary is the program that runs as the agent and as its commands.
	binary string

	// kubeconfig is the agent's, which may lead through a proxy.
	kubeconfig string
	// interval is the source's; config is the rest of the configuration.
	interval, config string
	// source is the rest of the main source, and otherSource a whole one.
	source, otherSource string
	// url, if set, is another way to the remote.
	url      string
	agent    *sandbox.Process
	revision string
	// env is added for the commands that Trueup runs.
	env []string
	// logStart is where the running agent's log begins.
	logStart int
	// timeout bounds each wait for a condition. Only a failing test reaches it.
	timeout time.Duration
}

const oneSync = "syncs: [{path: app, namespace: $NS}]\n"

const defaultTimeout = 3 * time.Minute

var testEnvCount atomic.Int64

// newTestEnv takes the configuration without its name and source.
func newTestEnv(tb testing.TB, on clusterOf, config string) *testEnv {
	tb.Helper()
	w := &testEnv{t: tb, cluster: on(tb), ns: fmt.Sprintf("w%d", testEnvCount.Add(1)), dir: tb.TempDir(), interval: "200ms", config: config}
	w.name, w.kubeconfig, w.binary = w.ns, w.cluster.Kubeconfig, binary
	var err error
	w.timeout, err = time.ParseDuration(cmp.Or(os.Getenv("TRUEUP_E2E_TIMEOUT"), defaultTimeout.String()))
	require(tb, err)
	w.client, err = dynamic.NewForConfig(w.cluster.Config)
	require(tb, err)
	w.remote, err = sandbox.StartRemote(w.dir)
	require(tb, err)
	w.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: $NS}")

	tb.Cleanup(w.remote.Close)
	w.stopAgentAtCleanup()
	return w
}

// NewReplica returns the same test environment with another process of the agent, not yet started.
func (w *testEnv) NewReplica() *testEnv {
	other := *w
	other.dir, other.agent, other.logStart = w.t.TempDir(), nil, 0
	other.stopAgentAtCleanup()
	return &other
}

func (w *testEnv) stopAgentAtCleanup() {
	tb := w.t
	tb.Cleanup(func() {
		w.agent.Stop(syscall.SIGKILL)
		log := w.ReadLog()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			tb.Error("the agent crashed or has a data race")
		}
		if tb.Failed() {
			tb.Logf("the end of the agent's log:\n%s", log[max(len(log)-6000, 0):])
		}
	})
}

// newDeployedEnv is a test environment whose agent has deployed the files.
func newDeployedEnv(tb testing.TB, on clusterOf, config string, files sandbox.Files) *testEnv {
	tb.Helper()
	w := newTestEnv(tb, on, config)
	w.Deploy(files)
	return w
}

// Deploy pushes the first commit, starts the agent, and expects every sync to succeed.
func (w *testEnv) Deploy(files sandbox.Files) {
	w.t.Helper()
	w.Push(files)
	w.Start()
	w.ExpectAllSynced()
}

func (w *testEnv) expand(text string) string { return strings.ReplaceAll(text, "$NS", w.ns) }

// Push commits and pushes. If the agent runs, it waits until that is through with the commit.
func (w *testEnv) Push(files sandbox.Files) {
	w.t.Helper()
	w.PushOnly(files)
	if w.agent != nil && !w.agent.HasExited() {
		w.WaitForRevision()
	}
}

// Save changes the work tree, and commits nothing.
func (w *testEnv) Save(changes sandbox.Files) {
	w.t.Helper()
	expanded := sandbox.Files{}
	for name, content := range changes {
		expanded[name] = w.expand(content)
	}
	require(w.t, w.remote.Save(expanded))
}

// PushOnly does not wait for the agent.
func (w *testEnv) PushOnly(files sandbox.Files) {
	w.t.Helper()
	w.Save(files)
	var err error
	w.revision, err = w.remote.Push("Change "+w.t.Name(), nil)
	require(w.t, err)
}

// WaitForRevision waits until every sync has been through the last commit.
func (w *testEnv) WaitForRevision() {
	w.t.Helper()
	w.WaitUntil("the agent to store the revision", func() bool {
		return w.GetField("configmap/"+w.name+".source.main", "data.revision") == w.revision
	})
}

func (w *testEnv) buildRunArgs() []string {
	w.t.Helper()
	file := filepath.Join(w.dir, "trueup.yaml")
	config := fmt.Sprintf("name: $NS\nnamespace: $NS\nlisten: 127.0.0.1:0\ncacheDir: %s\nsources: [{name: main, url: %q, interval: %s, %s}, %s]\n%s",
		w.CacheDir(), cmp.Or(w.url, w.remote.URL), w.interval, w.source, w.otherSource, w.config)
	require(w.t, os.WriteFile(file, []byte(w.expand(config)), 0o600))
	return []string{"run", "--config", file, "--kubeconfig", w.kubeconfig}
}

func (w *testEnv) CacheDir() string { return filepath.Join(w.dir, "cache") }

// The race detector would sleep for a second at each exit.
var agentEnv = []string{"GORACE=atexit_sleep_ms=0"}

// Launch starts the agent, and waits for nothing.
func (w *testEnv) Launch() {
	w.t.Helper()
	w.logStart = len(w.ReadLog())
	var err error
	w.agent, err = sandbox.Start(filepath.Join(w.dir, "trueup.log"), append(slices.Clip(agentEnv), w.env...), w.binary, w.buildRunArgs()...)
	require(w.t, err)
}

// Start starts the agent, and waits until each sync has made a pass on the last commit.
func (w *testEnv) Start() {
	w.t.Helper()
	w.Launch()
	w.WaitForSettled()
}

// WaitForSettled waits until the running agent has made a pass of each sync on the last commit.
func (w *testEnv) WaitForSettled() {
	w.t.Helper()
	w.WaitUntil("the agent to go through its syncs", func() bool {
		return w.GetMetric("trueup_source_settled", "source=main") == 1 && w.GetMetric("trueup_source_info", "revision="+w.revision) == 1
	})
	w.WaitForRevision()
}

// Stop sends SIGTERM, and expects a clean exit.
func (w *testEnv) Stop() {
	w.t.Helper()
	if code := w.agent.Stop(syscall.SIGTERM); code != 0 {
		w.t.Fatalf("the agent exited with %d on SIGTERM", code)
	}
}

func (w *testEnv) Restart() {
	w.t.Helper()
	w.Stop()
	w.Start()
}

// Reconfigure restarts the agent with another configuration.
func (w *testEnv) Reconfigure(config string) {
	w.t.Helper()
	w.config = config
	w.Restart()
}

// Reload changes the running agent's configuration file, and waits until that is taken.
func (w *testEnv) Reload(config string) {
	w.t.Helper()
	w.config = config
	w.WaitForReload(func() { w.buildRunArgs() })
}

// WaitForReload waits until an action has made the agent reload its configuration.
func (w *testEnv) WaitForReload(action func()) {
	w.t.Helper()
	reloads := func() int { return strings.Count(w.ReadLog(), "the configuration is reloaded") }
	before := reloads()
	action()
	w.WaitUntil("a reload", func() bool { return reloads() > before })
}

// ReadLog returns all that the test environment's agents have written.
func (w *testEnv) ReadLog() string {
	log, _ := os.ReadFile(filepath.Join(w.dir, "trueup.log"))
	return string(log)
}

var listenLine = regexp.MustCompile(`listen=(\S+)`)

// getAddress is empty until the running agent has started.
func (w *testEnv) getAddress() string {
	if match := listenLine.FindStringSubmatch(w.ReadLog()[w.logStart:]); match != nil {
		return match[1]
	}
	return ""
}

// RunTrueup runs a command to its end, and returns its output and exit code.
func (w *testEnv) RunTrueup(args ...string) (string, int) {
	w.t.Helper()
	stdout, stderr, code := w.RunTrueupWithStreams(args...)
	return stdout + stderr, code
}

// ExpectCommandOutput runs a command, and expects an exit code and texts in its output. It returns stdout.
func (w *testEnv) ExpectCommandOutput(code int, command string, texts ...string) string {
	w.t.Helper()
	stdout, stderr, got := w.RunTrueupWithStreams(strings.Fields(command)...)
	if got != code || !w.containsAll(stdout+stderr, texts) {
		w.t.Fatalf("trueup %s exited with %d, want %d and %q:\n%s%s", command, got, code, texts, stdout, stderr)
	}
	return stdout
}

// RunTrueupWithStreams is RunTrueup with stdout and stderr returned separately.
func (w *testEnv) RunTrueupWithStreams(args ...string) (stdout, stderr string, code int) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), w.timeout)
	defer cancel()
	command := exec.CommandContext(ctx, w.binary)
	for _, arg := range args {
		command.Args = append(command.Args, w.expand(arg))
	}
	command.Env = append(os.Environ(), "KUBECONFIG="+w.kubeconfig, "TRUEUP_NAME="+w.name, "TRUEUP_NAMESPACE="+w.ns, agentEnv[0])
	command.Env = append(command.Env, w.env...)
	var out, other strings.Builder
	command.Stdout, command.Stderr = &out, &other
	_ = command.Run()
	return out.String(), other.String(), command.ProcessState.ExitCode()
}

// RunOnce runs `trueup run --once` with the test environment's configuration.
func (w *testEnv) RunOnce() (string, int) {
	w.t.Helper()
	return w.RunTrueup(append(w.buildRunArgs(), "--once")...)
}

// Approve runs `trueup approve`, and expects it to succeed.
func (w *testEnv) Approve(sync string) string {
	w.t.Helper()
	out, code := w.RunTrueup("approve", sync)
	if code != 0 {
		w.t.Fatalf("trueup approve %s exited with %d: %s", sync, code, out)
	}
	return out
}

// WaitUntil waits for a condition.
func (w *testEnv) WaitUntil(what string, holds func() bool) {
	w.t.Helper()
	w.WaitUntilNoMismatch(func() string {
		if holds() {
			return ""
		}
		return "timed out waiting for " + what
	})
}

// WaitUntilNoMismatch polls findMismatch until it returns an empty string.
func (w *testEnv) WaitUntilNoMismatch(findMismatch func() string) {
	w.t.Helper()
	for began := time.Now(); ; time.Sleep(min(10*time.Millisecond+time.Since(began)/8, time.Second)) {
		problem := findMismatch()
		if problem == "" {
			return
		}
		if time.Since(began) > w.timeout {
			w.t.Fatal(problem)
		}
	}
}

// WaitForPolls lets the agent poll a few times, to show that it does not do something.
func (w *testEnv) WaitForPolls() {
	w.t.Helper()
	const polls = 3
	from := w.remote.Listings.Load()
	w.WaitUntil("more polls", func() bool { return w.remote.Listings.Load() >= from+polls })
}
