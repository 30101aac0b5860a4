package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/source"
)

// attempt is how the render of one target ended.
type attempt struct {
	target
	revision string
	// good is nil if err is not.
	good    *desiredState
	err     error
	inputs  render.Inputs
	drawn   drawn
	unlucky bool
	// names are those in the files of a directory that does not render.
	names map[string]bool
}

// renderRevision renders the syncs whose inputs have changed, and hands each
// to the loop at once, so that it is applied while the next one renders.
func (p *poller) renderRevision(ctx context.Context, snapshot source.Snapshot) error {
	targets, err := p.expand(snapshot.Tree)
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return !t.stale })
	p.begin(snapshot, targets, stale)

	r := &renderBatch{poller: p, snapshot: snapshot, queue: stale, follows: !p.Once && snapshot.Debounce.Period == 0}
	r.run(ctx, p.deliver)
	failed := r.failed
	if slices.ContainsFunc(failed, func(a attempt) bool { return errors.Is(a.err, filetree.ErrCorrupt) }) {
		failed = p.renderAfresh(ctx, p.revision, failed)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	var neverGood []target
	for _, a := range failed {
		if !p.rendered[a.dir].good {
			neverGood = append(neverGood, a.target)
		}
	}
	lastGood := p.renderLastGood(ctx, neverGood, func(revision string) (source.Snapshot, error) { return p.git.FetchRevision(ctx, revision) })
	for _, a := range failed {
		a.good = lastGood[a.dir]
		p.deliver(a)
	}
	return nil
}

// begin tells the loop of a revision. changed are the targets that it alone has made stale.
func (p *poller) begin(snapshot source.Snapshot, targets, changed []target) {
	p.revision = snapshot.Revision
	for i, t := range targets {
		targets[i].urgent = len(changed) <= laneWidth && slices.ContainsFunc(changed, func(c target) bool { return c.dir == t.dir })
	}
	p.post(func() { p.beginPush(p.state, snapshot.Revision, snapshot.Commits, targets) })
}

// renderAll passes each good render to took, and returns the others.
func (p *poller) renderAll(ctx context.Context, snapshot source.Snapshot, targets []target, took func(attempt)) (failed []attempt) {
	r := &renderBatch{poller: p, snapshot: snapshot, queue: targets}
	r.run(ctx, took)
	return r.failed
}

func (p *poller) renderOne(ctx context.Context, snapshot source.Snapshot, t target) attempt {
	began := time.Now()
	result, drew := p.supplier.render(ctx, p.pool, snapshot, t)
	p.reporter.ReportRender(p.settings.Name, t.dir, time.Since(began))
	a := attempt{target: t, revision: snapshot.Revision, drawn: drew, err: result.Err, inputs: result.Inputs, unlucky: result.Retryable || errors.Is(result.Err, filetree.ErrCorrupt)}
	if a.err == nil {
		var r desiredState
		if r, a.err = p.fitter().newDesiredState(snapshot, t, result, drew); a.err == nil {
			a.good = &r
		}
	}
	return a
}

// renderAfresh replaces a damaged cache, and tries the failed renders again.
func (p *poller) renderAfresh(ctx context.Context, revision string, failed []attempt) []attempt {
	p.Log.Warn("the cache is damaged; fetching afresh", "source", p.settings.Name)
	if p.supplier.discard(); p.git.Discard() != nil {
		return failed
	}
	snapshot, err := p.git.FetchRevision(ctx, revision)
	if err != nil {
		return failed
	}
	targets := make([]target, len(failed))
	for i, a := range failed {
		targets[i] = a.target
	}
	return p.renderAll(ctx, snapshot, targets, p.deliver)
}

func (p *poller) deliver(a attempt) {
	m := memo{inputs: a.inputs, entry: a.entry, drawn: a.drawn, good: a.good != nil || p.rendered[a.dir].good}
	switch {
	case errors.Is(a.err, filetree.ErrCorrupt):
		m.retryAt = time.Now()
	case a.unlucky:
		// Another try may cost the whole time limit again.
		m.retryAt = time.Now().Add(max(4*p.Config.Limits.RenderTime, time.Minute))
	}
	p.rendered[a.dir] = m
	p.post(func() { p.endRender(p.state, a.dir, a.good, a.names, a.err) })
}

// renderLastGood renders what the inventories were last written from, so that
// drift is repaired after a restart on a broken commit or without Git. A
// revision counts only if it gives exactly the objects that were recorded.
func (p *poller) renderLastGood(ctx context.Context, targets []target, get func(revision string) (source.Snapshot, error)) map[string]*desiredState {
	found := map[string]*desiredState{}
	try := func(revision string, targets []target) {
		if revision == "" || len(targets) == 0 {
			return
		}
		snapshot, err := get(revision)
		if err != nil {
			p.Log.Debug("cannot get an earlier revision", "source", p.settings.Name, "error", err)
			return
		}
		p.renderAll(ctx, snapshot, targets, func(a attempt) {
			last := p.remembered[a.dir].Render
			if a.good.render.Objects == last.Objects || last.Objects == "" && revision == last.Revision {
				found[a.dir] = a.good
			}
		})
	}

	targets = slices.DeleteFunc(targets, func(t target) bool { return p.remembered[t.dir].Render.Count == 0 })
	if p.storedRevision != p.revision {
		try(p.storedRevision, targets)
	}
	byRevision := map[string][]target{}
	for _, t := range targets {
		if revision := p.remembered[t.dir].Render.Revision; found[t.dir] == nil {
			byRevision[revision] = append(byRevision[revision], t)
		}
	}
	for _, revision := range slices.Sorted(maps.Keys(byRevision)) {
		try(revision, byRevision[revision])
	}
	return found
}

// renderOffline starts the syncs on what was in force, when the first poll has
// failed. That must be in the cache, unless the server was reached.
func (p *poller) renderOffline(ctx context.Context, reached bool) {
	get := p.git.GetCached
	if reached {
		get = func(revision string) (source.Snapshot, error) { return p.git.FetchRevision(ctx, revision) }
	}
	var targets []target
	for dir, header := range p.remembered {
		if entry := p.entryOf(header); entry != nil {
			targets = append(targets, target{entry: entry, dir: dir, stale: true})
		}
	}
	lastGood := p.renderLastGood(ctx, slices.Clone(targets), get)

	for _, t := range targets {
		if name := p.remembered[t.dir].Sync; lastGood[t.dir] == nil {
			p.post(func() { p.reporter.ReportRestoreFailure(p.syncs[name].inventory) })
		}
	}
	targets = slices.DeleteFunc(targets, func(t target) bool { return lastGood[t.dir] == nil })
	p.post(func() { p.beginPush(p.state, "", nil, targets) })
	for _, t := range targets {
		p.deliver(attempt{target: t, good: lastGood[t.dir]})
	}
}
