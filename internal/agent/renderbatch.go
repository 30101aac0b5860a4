package agent

import (
	"context"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/source"
)

// renderBatch renders some targets, several at a time. If it follows its source, a newer commit
// joins it on the way, so that a small one does not wait for a large one's renders.
type renderBatch struct {
	*poller
	snapshot source.Snapshot
	follows  bool

	queue   []target
	running map[string]bool
	failed  []attempt
	// latest are the targets by directory, once a newer commit has joined.
	latest map[string]target
}

// longestJoining ends a stream of commits' hold on a round, as pruning and the report of faults wait for its end.
const longestJoining = time.Minute

// run passes each good render to took, and leaves the others in failed.
func (r *renderBatch) run(ctx context.Context, took func(attempt)) {
	r.running = map[string]bool{}
	done := make(chan attempt)
	var newer <-chan fetched
	looking, enough := context.WithCancel(ctx)
	defer enough()
	if r.follows {
		var stop func()
		newer, stop = r.lookOut(looking)
		defer stop()
	}
	for len(r.queue)+len(r.running) > 0 {
		for ; len(r.queue) > 0 && (len(r.running) < r.pool.Size() || r.queue[0].urgent); r.queue = r.queue[1:] {
			t, snapshot := r.queue[0], r.snapshot
			r.running[t.dir] = true
			go func() { done <- r.renderOne(ctx, snapshot, t) }()
		}
		select {
		case a := <-done:
			delete(r.running, a.dir)
			r.collect(a, took)
		case f := <-newer:
			if f.Revision != r.snapshot.Revision {
				if r.latest == nil {
					time.AfterFunc(longestJoining, enough)
				}
				r.reporter.ReportRevision(r.settings.Name, f.Revision, f.Subject, f.took)
				r.join(f.Snapshot)
			}
		}
	}
}

func (r *renderBatch) collect(a attempt, took func(attempt)) {
	if a.revision != r.snapshot.Revision {
		t, wanted := r.latest[a.dir]
		if !wanted {
			return
		}
		if a.err != nil || t.unmatched != a.unmatched || !a.inputs.IsUnchanged(r.snapshot.Tree) {
			t.earlier = t.earlier.WithPartitions(a.inputs)
			r.queue = append(r.queue, t)
			return
		}
		a.good.render.Revision = r.snapshot.Revision
	}
	if a.err == nil {
		took(a)
		return
	}
	a.inputs = a.inputs.WithDirectory(r.snapshot.Tree, a.dir, a.earlier)
	a.names = render.ScanNames(r.snapshot.Tree, a.dir, int64(r.Config.Limits.FileSize))
	r.failed = append(r.failed, a)
}

// join makes a newer commit the round's. What only that changes goes first.
func (r *renderBatch) join(snapshot source.Snapshot) {
	targets, err := r.expand(snapshot.Tree)
	if err != nil {
		return
	}
	unfinished := map[string]bool{}
	for _, t := range r.queue {
		unfinished[t.dir] = true
	}
	for _, a := range r.failed {
		unfinished[a.dir] = true
	}
	var first, later []target
	r.latest = map[string]target{}
	for i, t := range targets {
		targets[i].stale = t.stale || unfinished[t.dir] || r.running[t.dir]
		switch r.latest[t.dir] = t; {
		case r.running[t.dir]:
		case unfinished[t.dir]:
			later = append(later, t)
		case t.stale:
			first = append(first, t)
		}
	}
	for i := range first {
		first[i].urgent = len(first) <= laneWidth
	}
	r.snapshot, r.queue, r.failed = snapshot, slices.Concat(first, later), nil
	r.begin(snapshot, targets, first)
}

type fetched struct {
	source.Snapshot
	took time.Duration
}

// lookOut polls beside a round, when the poller would have. The poll after the round reports any fault, and answers any request.
func (p *poller) lookOut(ctx context.Context) (snapshots <-chan fetched, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	found, ended := make(chan fetched), make(chan struct{})
	go func() {
		defer close(ended)
		polled := false
		for p.awaitPoll(ctx, *p.settings.Interval) {
			polled = true
			began := time.Now()
			if snapshot, err := p.git.Poll(ctx); err == nil {
				select {
				case found <- fetched{snapshot, time.Since(began)}:
				case <-ctx.Done():
				}
			}
		}
		if polled {
			ring(p.state.pollTrigger)
		}
	}()
	return found, func() {
		cancel()
		<-ended
	}
}
