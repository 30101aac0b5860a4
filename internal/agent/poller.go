package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/source"
)

// poller follows one source and renders its syncs, beside the loop.
type poller struct {
	*agent
	// state belongs to the loop; the poller only refers to it in posted callbacks, and receives its poll triggers.
	state    *sourceState
	settings settings.Source
	git      source.Source
	entries  []*settings.Sync
	supplier *supplier

	revision  string
	triggered time.Time
	// failure is the text of the last poll's error.
	failure string
	// rendered holds, by directory, what the last render read.
	rendered map[string]memo
	// remembered and storedRevision are from before the start, and say what last rendered well.
	remembered     map[string]inventory.Header
	storedRevision string
	// isUpgraded is whether the next poll is the first since another build of Trueup rendered the source.
	isUpgraded bool
	// changedAt is when a local directory last changed in a way that matters.
	changedAt time.Time
	pruneWait pruneWait
}

type memo struct {
	inputs render.Inputs
	entry  *settings.Sync
	drawn  drawn
	// good is whether the sync has had a good render since the start.
	good bool
	// retryAt is when a render that may only have been unlucky is due again.
	retryAt time.Time
}

func (a *agent) newPoller(src *sourceState) *poller {
	p := &poller{
		agent: a, state: src, settings: src.Source, entries: entriesOf(a.Config, src.Name),
		rendered: map[string]memo{}, remembered: map[string]inventory.Header{}, storedRevision: src.stored.Revision,
	}
	for _, s := range a.syncs {
		if s.inventory.Source == src.Name {
			p.remembered[s.inventory.Dir] = s.inventory.Header
			p.isUpgraded = p.isUpgraded || s.isUpgraded
		}
	}
	outside := ExternalInputs{Secret: a.Config.GetSecret, Values: func(ctx context.Context, entry *settings.Sync, id object.ID) (map[string]string, error) {
		return a.viewFor(entry).Values.Get(ctx, id)
	}}
	options := a.sourceOptions(a.Config, src.Source)
	if a.preview != nil {
		outside.Secret, options = a.preview.Secret, a.preview.options(a.Config, src.Source)
	}
	p.supplier = newSupplier(a.Config, src.Source, outside, options)
	if a.preview != nil {
		p.git = source.NewFixed(a.preview.Snapshots[src.Name])
		return p
	}
	options.OnNewCommit, options.OnChange = a.pool.Warm, func() { ring(src.pollTrigger) }
	p.git = source.Open(options)
	return p
}

func (p *poller) run(ctx context.Context) {
	defer p.git.Close()
	defer p.supplier.close()
	failures := 0
	var answered int64
	for first := true; ; first = false {
		request, began := p.state.requested.Load(), time.Now()
		err := p.poll(ctx)
		if errors.Is(err, filetree.ErrCorrupt) {
			p.Log.Warn("fetching afresh", "source", p.settings.Name, "error", err)
			if err = p.git.Discard(); err == nil {
				err = p.poll(ctx)
			}
		}
		if ctx.Err() != nil {
			return
		}
		if failures++; err == nil || source.IsRejected(err) {
			failures = 0
		}
		if err != nil {
			p.fail(ctx, err, first)
		}
		if first || request != answered {
			answered = request
			p.post(func() { p.state.answered, p.state.polled = request, true })
		}
		p.post(func() {
			p.state.polledAt = began
			p.wakeAwaitingSource(p.state)
		})
		delay := pauseAfter(failures, *p.settings.Interval)
		if p.Once && !p.pruneWait.ends {
			if len(p.Config.Sources) == 1 || p.preview != nil {
				return
			}
			// Only another source's pruning asks for a further poll.
			delay = 24 * time.Hour
		}
		if !p.awaitPoll(ctx, delay) {
			return
		}
	}
}

// awaitPoll waits until one is due or asked for. It reports false if the context ended first.
func (p *poller) awaitPoll(ctx context.Context, pause time.Duration) bool {
	const jitter, minTriggerInterval = 0.1, 200 * time.Millisecond
	select {
	case <-time.After(wait.Jitter(pause, jitter)):
	case <-p.state.pollTrigger:
		// A burst of calls costs the host a few listings a second at most.
		time.Sleep(time.Until(p.triggered.Add(minTriggerInterval)))
		p.triggered = time.Now()
		p.state.clearPollTrigger()
	case <-ctx.Done():
		return false
	}
	return true
}

// pauseAfter returns the time to the next poll. A blip must not cost a long
// interval, and a host that is down should be left in peace.
func pauseAfter(failures int, interval time.Duration) time.Duration {
	const first, longest, maxIntervals = 2 * time.Second, 5 * time.Minute, 4
	if failures == 0 {
		return interval
	}
	return min(min(interval, first)<<min(failures-1, 20), maxIntervals*interval, longest)
}

func (p *poller) fail(ctx context.Context, err error, first bool) {
	if err.Error() != p.failure {
		p.failure = err.Error()
		p.reporter.ReportSourceFailure(p.settings.Name, p.store.GetSourceReference(p.settings.Name), err)
	}
	p.unsteadied()
	p.post(func() { p.state.err = err })
	if first && p.revision == "" && !p.Once {
		p.renderOffline(ctx, !source.IsUnreachable(err))
	}
	p.post(func() { p.sourceTried(p.state) })
}

func (p *poller) poll(ctx context.Context) error {
	began := time.Now()
	snapshot, err := p.git.Poll(ctx)
	if err != nil {
		return err
	}
	if snapshot = p.debounceSnapshot(snapshot); snapshot.Revision != p.revision {
		p.reporter.ReportRevision(p.settings.Name, snapshot.Revision, snapshot.Subject, time.Since(began))
	}
	if p.isUpgraded {
		p.renderPreviousRevision(ctx, snapshot)
		p.isUpgraded = false
	}
	if p.lookOutside(ctx); snapshot.Revision != p.revision || p.retryDue() {
		if err := p.renderRevision(ctx, snapshot); err != nil {
			return err
		}
	}
	p.reporter.ReportPoll(p.settings.Name, p.revision, p.failure != "")
	if p.failure != "" {
		p.failure = ""
		p.post(func() { p.state.err = nil })
	}
	return nil
}

// lookOutside makes those renders due that would now draw something else from outside the repository.
func (p *poller) lookOutside(ctx context.Context) {
	inUse := map[render.Remote]bool{}
	for _, m := range p.rendered {
		for remote := range m.drawn.remotes {
			inUse[remote] = true
		}
	}
	for _, err := range p.supplier.newRound(ctx, inUse, func() { ring(p.state.pollTrigger) }) {
		p.reporter.ReportSourceFailure(p.settings.Name, p.store.GetSourceReference(p.settings.Name), err)
	}
	for dir, m := range p.rendered {
		if p.supplier.changed(ctx, m.entry, m.drawn) {
			m.retryAt = time.Now().Add(-time.Second)
			p.rendered[dir] = m
		}
	}
}

func (m memo) due() bool { return !m.retryAt.IsZero() && time.Now().After(m.retryAt) }

func (p *poller) retryDue() bool {
	for _, m := range p.rendered {
		if m.due() {
			return true
		}
	}
	return false
}

// expand returns the directories that a tree gives, and says which need a render.
func (p *poller) expand(tree filetree.Tree) ([]target, error) {
	targets, err := targetsOf(tree, p.entries)
	if err != nil {
		return nil, err
	}
	targets = append(targets, p.listUnreadableTargets(tree, targets)...)
	before := p.rendered
	p.rendered = make(map[string]memo, len(targets))
	for i, t := range targets {
		m := before[t.dir]
		p.rendered[t.dir], targets[i].earlier, targets[i].stale = m, m.inputs, m.due() || !m.inputs.IsUnchanged(tree)
	}
	return targets, nil
}

// listUnreadableTargets returns the earlier matches of a glob that are now behind something that cannot be followed,
// such as a submodule that is not fetched. Their renders fail, as what cannot be read has not been removed.
func (p *poller) listUnreadableTargets(tree filetree.Tree, matched []target) (unreadable []target) {
	earlier := map[string]*settings.Sync{}
	for dir, m := range p.rendered {
		earlier[dir] = m.entry
	}
	if p.revision == "" {
		for dir, header := range p.remembered {
			earlier[dir] = p.entryOf(header)
		}
	}
	for _, t := range matched {
		delete(earlier, t.dir)
	}
	for _, dir := range slices.Sorted(maps.Keys(earlier)) {
		if entry := earlier[dir]; entry != nil && dir != entry.Path && filetree.IsUnreadable(tree, dir) {
			unreadable = append(unreadable, target{entry: entry, dir: dir})
		}
	}
	return unreadable
}
