package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/object"
)

// division is one try at building an outline in pieces.
type division struct {
	*assembly
	*grouping
	// deepens is whether an entry that turns out large is taken apart too. grafts are the outlines of those.
	deepens bool
	grafts  []*outcome

	mu sync.Mutex
	// given counts the present pieces on top of the rest of the render.
	rest, given outputCounter
}

// errFullBuildRequired says that only a build of the whole is sure to give kustomize's answer.
var errFullBuildRequired = errors.New("build it whole")

// buildUntilStable builds each item, and then together those that bear on each other, until none do.
func (d *division) buildUntilStable(ctx context.Context, o *partitionPlan) error {
	// These are of one stage. A hub that has to grow once takes six. One that follows a chain of references would take one for each link.
	const maxRounds = 7
	if err := d.splitLargeItems(ctx, o); err != nil {
		return err
	}
	// Each rename takes two stages, and may build every piece again. Few objects are then quicker as one.
	if len(d.stages)/2 > 2+4*(d.given.objects-d.rest.objects)/d.pool.many {
		return errFullBuildRequired
	}
	for rounds, due := map[int]int{}, d.next(); len(due) > 0; due = d.next() {
		if rounds[d.admitted]++; rounds[d.admitted] > maxRounds {
			return errFullBuildRequired
		}
		if err := d.build(ctx, due, false); err != nil {
			return err
		}
		if err := d.findFirstError(ctx, due); err != nil {
			return err
		}
	}
	return nil
}

// splitLargeItems builds each item that gives objects by itself, and takes the large ones apart.
func (d *division) splitLargeItems(ctx context.Context, o *partitionPlan) error {
	const deepest = 16
	for range deepest {
		d.grouping = newGrouping(o, d.pool.crowd)
		due := append(d.buildValidationGroup(), d.others...)
		if err := d.build(ctx, due, d.deepens); err != nil {
			return err
		}
		below := map[int]*partitionPlan{}
		for _, g := range due {
			if g.built.hasPartitionPlan() && len(o.Nodes) > 0 {
				below[g.items[0]], d.grafts = g.built.Outline, append(d.grafts, g.built)
			}
		}
		if len(below) == 0 {
			return d.findFirstError(ctx, due)
		}
		// Few items give no object, so there is no need to build so many to know.
		if o = o.withSubplans(below); len(o.Items) > 2*d.pool.limits.Objects+objectThreshold {
			return newObjectLimitError(d.request.Dir, d.pool.limits)
		}
	}
	return errFullBuildRequired
}

// getPartition returns the piece that builds a group, beside the hub if there is one.
func (d *division) getPartition(g *group) partition {
	hub := d.hub
	if g.beside = nil; hub == nil || hub == g {
		return d.compose(slices.Concat(g.items, g.followers))
	}
	p := d.compose(slices.Concat(g.items, g.followers, hub.items, hub.followers))
	g.beside, p.Lent = hub, hub.built.Links.Identities
	return p
}

func (d *division) recordOutcome(g *group, built *outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	g.built, g.cost = built, built.cost()
	d.given.add(built)
}

func (d *division) checkBudget() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.checkLimits(d.given)
}

// build fails only for what no other way of building would mend.
func (d *division) build(ctx context.Context, due []*group, mayOutline bool) error {
	for _, g := range due {
		g.built, g.behind = nil, false
	}
	d.given = d.rest
	for _, g := range d.all() {
		// The others are yet to be built again.
		if g.built != nil && (g == d.hub || g.beside == d.hub) {
			d.given.add(g.built)
		}
	}
	var running errgroup.Group
	running.SetLimit(d.pool.Size())
	for _, g := range due {
		work := job{Request: d.request, Piece: d.getPartition(g)}
		if mayOutline {
			work.Within = d.Items[g.items[0]].Path
		}
		g.key = sha256.Sum256(append(object.Encode(work.Piece), d.salt...))
		known := cmp.Or(d.kept[g.key], d.earlier[g.key])
		if work.Large = known.hasPartitionPlan(); (mayOutline || !work.Large) && (d.kept[g.key] != nil || known.isCurrent(ctx, d.tree, d.request)) {
			d.recordOutcome(g, known)
			continue
		}
		if d.checkBudget() != nil {
			break
		}
		running.Go(func() error {
			d.recordOutcome(g, d.pool.run(ctx, d.tree, work))
			return nil
		})
	}
	_ = running.Wait()
	return d.keep(due)
}

func (d *division) keep(built []*group) error {
	if err := d.checkBudget(); err != nil {
		return err
	}
	for _, g := range built {
		if g.built.unlucky || errors.Is(g.built.err, filetree.ErrCorrupt) {
			maps.Copy(d.kept, d.earlier)
			d.result.Retryable = g.built.unlucky
			return g.built.err
		}
		// What is not kept only has to be built again.
		if d.kept[g.key] != g.built && 2*d.keptBytes < d.pool.limits.Memory {
			d.kept[g.key], d.keptBytes = g.built, d.keptBytes+int64(g.built.size())
		}
	}
	return nil
}

// findFirstError returns the first fault in order, as kustomize would.
func (d *division) findFirstError(ctx context.Context, built []*group) error {
	if i := slices.IndexFunc(built, func(g *group) bool { return g.built.Unreadable && !g.built.Links.Whole }); i >= 0 && len(d.Nodes) > 0 {
		return built[i].built.err
	}
	// A piece may fail only for lack of something that another has.
	doubtful, whole := d.hub != nil || slices.ContainsFunc(d.Items, func(it item) bool { return it.Part > builds }), false
	var failed *group
	for _, g := range built {
		if doubtful, whole = doubtful || g.built.mayExplainFailure(), whole || g.built.Links.Whole; g.built.err != nil {
			failed = cmp.Or(failed, g)
		}
	}
	switch {
	case len(d.Nodes) > 0 && (whole || doubtful && failed != nil):
		return errFullBuildRequired
	case failed == nil:
		return nil
	}
	// Or for lack of a follower, which is quick to rule out.
	for _, retry := range d.buildValidationGroup() {
		retry.followers, retry.items = retry.items, failed.items
		if err := d.build(ctx, []*group{retry}, false); err != nil || retry.built.err == nil || retry.built.mayExplainFailure() {
			return cmp.Or(err, errFullBuildRequired)
		}
		failed = retry
	}
	return failed.built.err
}
