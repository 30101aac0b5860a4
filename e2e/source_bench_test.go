package e2e

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// history writes 20,000 commits, and 200 MB that does not compress in 2,000 files, for git fast-import.
func history(out io.Writer) error {
	const commits, assets, assetSize = 20_000, 2_000, 100_000
	stream, noise := bufio.NewWriter(out), rand.NewChaCha8([32]byte{})
	for i := range commits {
		name, content := fmt.Sprintf("notes/%d.txt", i%100), fmt.Append(nil, i)
		if i < assets {
			name, content = fmt.Sprintf("assets/%d/%d.bin", i%40, i), make([]byte, assetSize)
			_, _ = noise.Read(content)
		}
		fmt.Fprintf(stream, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata 1\nx\nM 644 inline %s\ndata %d\n%s\n", 1e9+i, name, len(content), content)
	}
	return stream.Flush()
}

func BenchmarkLargeRepository(b *testing.B) {
	w := newTestEnv(b, plain, oneSync+"webhook: {listen: '127.0.0.1:0', secretFile: token}")
	w.interval = "1h"
	writeFiles(b, w.dir, files{"token": "s3cret"})
	git := func(dir string, stdin io.Reader, args ...string) (time.Duration, int64) {
		command := exec.CommandContext(b.Context(), "git", args...)
		command.Dir, command.Stdin = dir, stdin
		began := time.Now()
		_, err := sandbox.RunCommand(command)
		require(b, err)
		usage, _ := command.ProcessState.SysUsage().(*syscall.Rusage)
		return time.Since(began), usage.Maxrss
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(history(writer)) }()
	git(w.remote.Work, reader, "fast-import", "--quiet")
	w.RunGit("reset", "-q", "--hard")
	w.Push(web("0"))
	git(w.remote.Bare, nil, "gc", "--quiet")

	clone := filepath.Join(w.dir, "clone")
	took, memory := git(w.dir, nil, "clone", "--quiet", "--bare", "--depth=1", w.remote.URL, clone)
	b.ReportMetric(took.Seconds(), "git-clone-s")
	b.ReportMetric(float64(memory>>10), "git-clone-MiB")
	w.Start()
	fetching := func() float64 { return w.GetMetric("trueup_sync_duration_seconds_sum", "stage=fetch") }
	first := fetching()
	b.ReportMetric(first, "first-fetch-s")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.agent.PID()))
	require(b, err)
	peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	b.ReportMetric(float64(peak>>10), "agent-MiB")

	const commits = 10
	var gitFetching time.Duration
	for i := range commits {
		w.PushOnly(web(fmt.Sprint(i + 1)))
		w.CallWebhook()
		w.WaitForRevision()
		took, _ := git(clone, nil, "fetch", "--quiet", "--depth=1", "origin", "+main:main")
		gitFetching += took
	}
	b.ReportMetric((fetching()-first)*1000/commits, "fetch-ms")
	b.ReportMetric(gitFetching.Seconds()*1000/commits, "git-fetch-ms")
	b.ReportMetric(0, "ns/op")
}
