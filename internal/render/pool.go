package render

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/redact"
)

// workerIdleTimeout is how long a worker waits for more work before it gives its memory back.
const workerIdleTimeout = 3 * time.Second

// Pool runs renders in worker processes. It is safe for concurrent use.
type Pool struct {
	limits Limits
	// slots count the jobs under way. spare is one more, for a small job that long ones keep waiting.
	slots, spare chan struct{}
	// crowd is how many pieces must refer to an object before it moves into their hub.
	crowd int
	// many is how many objects make a build large.
	many int

	mu   sync.Mutex
	idle []*worker
}

// NewPool returns a pool with no workers yet. The program's main must call ServeIfWorker.
func NewPool(limits Limits) *Pool {
	// With two, one runaway render never stops all others.
	const fewest, most = 2, 8
	return &Pool{
		limits: limits, crowd: entryThreshold, many: objectThreshold,
		slots: make(chan struct{}, min(max(runtime.GOMAXPROCS(0), fewest), most)), spare: make(chan struct{}, 1),
	}
}

// Size is how many renders run at once.
func (p *Pool) Size() int { return cap(p.slots) }

// Close ends the workers. No render may be under way.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.idle {
		w.retire.Stop()
		w.end()
	}
	p.idle = nil
}

// Warm starts a worker ahead of the render that is about to need it.
func (p *Pool) Warm() {
	if len(p.slots) > 0 {
		return
	}
	if w, err := p.acquireWorker(); err == nil {
		p.releaseWorker(w)
	}
}

// Render renders one directory. earlier are the inputs of its last render, if there was one with the same Exclude.
func (p *Pool) Render(ctx context.Context, tree filetree.Tree, request Request, earlier Inputs) Result {
	top := earlier.top
	if !top.isCurrent(ctx, tree, request) {
		top = p.run(ctx, tree, job{Request: request, Within: request.Dir, Large: top.hasPartitionPlan()})
	}
	if top.Outline == nil {
		return top.result()
	}
	return p.assemble(ctx, tree, request, top, earlier)
}

// acquireSlot returns the count that the job has been added to, or nil if the context ended first.
func (p *Pool) acquireSlot(ctx context.Context, long bool) chan struct{} {
	// Behind short jobs, a turn comes sooner than a new worker is ready.
	const timeout = 50 * time.Millisecond
	var spare chan struct{}
	for waited := time.After(timeout); ; {
		select {
		case p.slots <- struct{}{}:
			return p.slots
		case spare <- struct{}{}:
			return spare
		case <-waited:
			if !long {
				spare = p.spare
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// run has a worker do one job.
func (p *Pool) run(ctx context.Context, tree filetree.Tree, work job) *outcome {
	o := p.runInSlot(ctx, tree, work, false)
	if o.Outgrown {
		work.Large = true
		o = p.runInSlot(ctx, tree, work, true)
	}
	return o
}

func (p *Pool) runInSlot(ctx context.Context, tree filetree.Tree, work job, long bool) *outcome {
	turn := p.acquireSlot(ctx, long)
	if turn == nil {
		return &outcome{err: p.explainWorkerExit(ctx, -1, work.Request.Dir, ""), unlucky: true}
	}
	defer func() { <-turn }()
	work.Limits, work.Many, work.Spare = p.limits, p.many, turn == p.spare
	o, killed := p.attempt(ctx, tree, work)
	if killed {
		// Someone else ended the worker, perhaps while it was idle.
		o, _ = p.attempt(ctx, tree, work)
	}
	if o.err != nil && !errors.Is(o.err, filetree.ErrCorrupt) {
		o.err = errors.New(redact.SanitizeLine(o.err.Error()))
	}
	o.sum = o.answers.sum()
	return o
}

func (p *Pool) attempt(ctx context.Context, tree filetree.Tree, work job) (o *outcome, killed bool) {
	ctx, cancel := context.WithTimeout(ctx, p.limits.Time)
	defer cancel()
	o = &outcome{answers: inputRecord{}}
	v := &view{
		ctx: ctx, request: work.Request, tree: tree, fileSize: p.limits.FileSize, record: o, last: work.Request.Dir,
		mounts: map[Remote]string{}, remotes: map[string]filetree.Tree{},
	}
	defer v.close()
	w, err := p.acquireWorker()
	if err != nil {
		o.err, o.unlucky = fmt.Errorf("start a render worker: %w", err), true
		return o, false
	}

	reprieve := context.AfterFunc(ctx, w.kill)
	last, err := w.serveRequests(work, v)
	if !reprieve() || err != nil {
		code := w.end()
		o.err, o.unlucky = p.explainWorkerExit(ctx, code, work.Request.Dir, v.last), code < 0
		return o, code < 0 && ctx.Err() == nil
	}
	p.releaseWorker(w)

	if o.err = v.damage; o.err == nil {
		o.report = last.Report
		if last.Err != "" {
			o.err = errors.New(last.Err)
		}
	}
	return o, false
}

// explainWorkerExit explains the end of a worker. What the worker printed is never used,
// as a crash can dump a Secret.
func (p *Pool) explainWorkerExit(ctx context.Context, exitCode int, dir, lastFile string) error {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s: the render took longer than %s; split it into several syncs, or raise limits.renderTime", dir, p.limits.Time)
	case exitCode == exitOutOfMemory:
		return newMemoryLimitError(dir, p.limits)
	case exitCode < 0:
		return fmt.Errorf("%s: the render was killed, perhaps for lack of memory; give Trueup more, or split the sync", dir)
	default:
		return fmt.Errorf("%s: kustomize crashed after it read %s; run kustomize build on the directory to see why", dir, lastFile)
	}
}

func newMemoryLimitError(dir string, limits Limits) error {
	return fmt.Errorf("%s: the render needs more than %d MiB; split it into several syncs, or raise limits.renderMemory", dir, limits.Memory>>20)
}

func (p *Pool) acquireWorker() (*worker, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		w := p.idle[last]
		p.idle = p.idle[:last]
		p.mu.Unlock()
		w.retire.Stop()
		return w, nil
	}
	p.mu.Unlock()
	return startWorker()
}

func (p *Pool) releaseWorker(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
	w.retire = time.AfterFunc(workerIdleTimeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, w); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			w.end()
		}
	})
}

// worker is the parent's handle on one child process.
type worker struct {
	process *exec.Cmd
	to      *gob.Encoder
	from    *gob.Decoder
	retire  *time.Timer
}

func startWorker() (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.Command(self) //nolint:gosec,noctx // It is this very program, and outlives any one render.
	process.Args = append(process.Args, workerArgument)
	// A group of its own lets it be killed along with any helm that it runs.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// No credentials, and no PATH on which kustomize could find git or helm.
	process.Env = []string{workerVariable + "=1"}
	to, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	from, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &worker{process: process, to: gob.NewEncoder(to), from: gob.NewDecoder(from)}, process.Start()
}

func (w *worker) serveRequests(work job, v *view) (workerRequest, error) {
	for reply := (workerResponse{Job: &work}); ; {
		if err := w.to.Encode(reply); err != nil {
			return workerRequest{}, err
		}
		var q workerRequest
		if err := w.from.Decode(&q); err != nil || q.Verb == 0 {
			return q, err
		}
		reply = v.handleRequest(q)
	}
}

func (w *worker) kill() { _ = syscall.Kill(-w.process.Process.Pid, syscall.SIGKILL) }

// end returns the worker's exit code, which is negative if a signal ended it.
func (w *worker) end() int {
	w.kill()
	_ = w.process.Wait()
	return w.process.ProcessState.ExitCode()
}
