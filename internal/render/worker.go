package render

import (
	"encoding/gob"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/trueup-dev/trueup/internal/filetree"
)

const (
	workerVariable  = "TRUEUP_RENDER_WORKER"
	workerArgument  = "render-worker"
	exitOutOfMemory = 70
	exitOrphaned    = 71
)

// ServeIfWorker turns the process into a render worker if a Pool started it,
// and then never returns.
func ServeIfWorker() {
	if os.Getenv(workerVariable) == "" {
		return
	}
	if os.Args[1] != workerArgument {
		runHelmWrapper(os.Args[1:])
	}
	// The parent decides when a render ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	debug.SetMaxStack(64 << 20)
	// There is a worker for each core, so a collector on a second one would only slow another.
	runtime.GOMAXPROCS(1)
	http.DefaultTransport = noNetwork{}

	p := &parent{to: gob.NewEncoder(os.Stdout), from: gob.NewDecoder(os.Stdin), known: map[string]workerResponse{}}
	os.Stdout = os.Stderr
	// The parent has its own burst once the renders are done.
	tidy := time.AfterFunc(time.Hour, debug.FreeOSMemory)
	for work := p.receive().Job; work != nil; work = p.receive().Job {
		tidy.Stop()
		stop := enforceMemoryLimit(work.Limits)
		b, err := runUntilStable(p, *work)
		stop()
		_, _ = os.Unsetenv(helmVariable), os.Unsetenv("TMPDIR")
		last := workerRequest{Report: b.report}
		if err != nil {
			last.Err, last.Report.Output = b.named(err.Error()), Output{}
		}
		clear(p.known)
		p.send(last)
		tidy.Reset(200 * time.Millisecond)
	}
	os.Exit(0)
}

// files is where a build gets its input from.
type files interface {
	ask(workerRequest) (workerResponse, error)
}

type parent struct {
	to   *gob.Encoder
	from *gob.Decoder
	// known are the paths that this job has looked for. kustomize does so again and again.
	known map[string]workerResponse
}

func (p *parent) send(q workerRequest) {
	if p.to.Encode(q) != nil {
		os.Exit(exitOrphaned)
	}
}

func (p *parent) receive() (a workerResponse) {
	if p.from.Decode(&a) != nil {
		os.Exit(exitOrphaned)
	}
	return a
}

func (p *parent) ask(q workerRequest) (workerResponse, error) {
	if a, known := p.known[q.Path]; known && (q.Verb == stat || q.Verb == read && a.Kind != filetree.File) {
		return a, nil
	}
	p.send(q)
	a := p.receive()
	if a.Err != "" {
		return a, errors.New(a.Err)
	}
	if q.Verb == stat || q.Verb == read {
		p.known[q.Path] = workerResponse{Path: a.Path, Kind: a.Kind}
	}
	return a, nil
}

// enforceMemoryLimit ends the process when a render outgrows its memory, or has lost the
// parent that would have ended it.
func enforceMemoryLimit(limits Limits) (stop func()) {
	debug.SetMemoryLimit(limits.Memory)
	done, started := make(chan struct{}), os.Getppid()
	go func() {
		ticker := time.NewTicker(50 * time.Millisecond)
		defer ticker.Stop()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			// Close to the limit, the collector would take all the time instead.
			metrics.Read(sample)
			if float64(sample[0].Value.Uint64()) > 0.85*float64(limits.Memory) {
				os.Exit(exitOutOfMemory)
			}
			if os.Getppid() != started {
				os.Exit(exitOrphaned)
			}
		}
	}()
	return func() { close(done) }
}

// noNetwork stops kustomize from fetching URLs, which it would do with no limit.
type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("a URL may stand only in a kustomization itself; name it there, or commit a copy")
}
