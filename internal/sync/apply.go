package sync

import (
	"cmp"
	"context"
	"maps"
	"slices"
	gosync "sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// parallel is how many requests one pass has under way.
const parallel = 16

// inParallel calls do for each item that it gets to before the context ends.
func inParallel[T any](ctx context.Context, items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, item := range items {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			do(item)
			return nil
		})
	}
	_ = group.Wait()
}

func (p *pass) apply(ctx context.Context) error {
	for id := range p.wasUnready {
		p.job.Reconsider = append(p.job.Reconsider, id)
	}
	p.reconsider()
	p.kinds, p.unready = map[watch]watchedKind{}, map[object.ID]bool{}
	var inForce []object.Desired
	var defined []schema.GroupKind
	wait, all := p.job.Wait, waves(p.job.Assignment.Owned)
	p.ordered = p.job.Needed || len(all) > 1
	for i, wave := range all {
		kept := p.holdBack(wave, wait)
		if err := p.applyWave(ctx, kept, &defined); err != nil {
			return err
		}
		if inForce = append(inForce, kept...); i < len(all)-1 && wait.For == "" {
			wait = p.waitAfter(wave)
		}
	}
	if len(p.job.Assignment.PruneCandidates) > 0 && p.job.Prune && p.waits() {
		// A deletion is a change too, and comes after all others.
		p.result.Waited = cmp.Or(p.result.Waited, wait)
	}
	if len(all) > 1 {
		slices.SortFunc(inForce, byID)
	}
	if len(inForce) > 0 {
		p.inForce = inForce
	}
	p.wasUnready = p.unready
	return nil
}

// applyWave adds to defined the kinds whose CRDs it writes.
func (p *pass) applyWave(ctx context.Context, wave []object.Desired, defined *[]schema.GroupKind) error {
	var stages [plan.StageCount][]*object.Desired
	for i := range wave {
		stage := plan.GetStage(wave[i].ID)
		stages[stage] = append(stages[stage], &wave[i])
	}
	for _, stage := range stages {
		tasks := p.tasks(ctx, stage, *defined)
		if len(tasks) == 0 {
			continue
		}
		began := time.Now()
		if err := p.carryOut(ctx, tasks); err != nil {
			return err
		}
		p.result.ApplyTime += time.Since(began)
		for _, t := range tasks {
			if t.outcome.Change != "" && t.Desired.Definition != nil && p.DryRun == nil {
				*defined = append(*defined, t.Desired.Definition.Kind)
			}
		}
	}
	return nil
}

// tasks returns the objects of one stage that need a request or a closer look.
// defined are the kinds whose CRDs this pass has written.
func (p *pass) tasks(ctx context.Context, stage []*object.Desired, defined []schema.GroupKind) []*task {
	stage = slices.DeleteFunc(stage, func(d *object.Desired) bool {
		if d.Marks.ApplyPolicy == object.ApplyNever {
			delete(p.memory, d.ID)
			return true
		}
		m := p.memory[d.ID]
		if m != nil && m.lacking && p.result.PrerequisiteApplied {
			m.RequeueAt = p.began
		}
		// Without this, an unknown kind would cost a discovery on every pass.
		return m != nil && m.Live == unwatched && m.Desired == d.Digest && !m.IsDue(p.began)
	})
	kinds := p.watchKinds(ctx, stage, defined)
	maps.Copy(p.kinds, kinds)

	var tasks []*task
	var kind watchedKind
	for i, d := range stage {
		if p.beginsWatch(stage, i) {
			kind = kinds[p.watchFor(*d)]
		}
		subject := p.getPlanObject(*d)
		var live object.Live
		var memo plan.Memo
		m := p.memory[d.ID]
		if m != nil {
			memo = m.Memo
		}
		route := plan.Examine
		if kind.err == nil {
			live = p.Cache.Get(kind.resource, d.ID)
			route = subject.SelectOperation(live, memo, p.began)
		}
		if route = p.DryRun.route(d.ID, route, live); route != plan.Skip {
			tasks = append(tasks, &task{pass: p, Object: subject, kind: kind, live: live, route: route, pause: p.pauseOf(d.ID), memory: p.recall(d.ID)})
			continue
		}
		if m != nil && (m.Desired != d.Digest || m.Live != live.Fingerprint || m.IsDue(p.began)) {
			// The object is as the inventory has it, so whatever went wrong is over.
			p.memory[d.ID] = &objectState{Desired: d.Digest, Live: live.Fingerprint, fights: m.fights}
		}
		if live.JSON != nil {
			p.Cache.Observe(kind.resource, live)
		}
	}
	return tasks
}

func (p *pass) getPlanObject(d object.Desired) plan.Object {
	return plan.Object{Agent: p.Self.Name, Sync: p.inventory.Sync, Dir: p.job.Dir, Key: p.Key, Desired: d, Entry: p.inventory.Entries[d.ID]}
}

// unwatched stands in a memo for the fingerprint of an object whose kind could not be watched.
const unwatched object.Digest = "?"

type watchedKind struct {
	resource cluster.Resource
	err      error
}

// watch is a kind in the namespaces that share a watch of it.
type watch struct {
	kind  schema.GroupVersionKind
	scope string
}

func (p *pass) watchFor(d object.Desired) watch {
	return watch{d.GroupVersionKind(), p.Cache.GetScope(d.ID.Namespace)}
}

// beginsWatch reports whether an object has another watch than the one before it. They are sorted, so few do.
func (p *pass) beginsWatch(stage []*object.Desired, i int) bool {
	return i == 0 || p.watchFor(*stage[i]) != p.watchFor(*stage[i-1])
}

func (p *pass) watchKinds(ctx context.Context, stage []*object.Desired, defined []schema.GroupKind) map[watch]watchedKind {
	kinds := map[watch]watchedKind{}
	var wanted []watch
	for i, d := range stage {
		if w := p.watchFor(*d); p.beginsWatch(stage, i) && kinds[w].err == nil {
			kinds[w], wanted = watchedKind{err: context.Canceled}, append(wanted, w)
		}
	}
	var mu gosync.Mutex
	inParallel(p.stop, wanted, func(w watch) {
		kind := p.watchKind(ctx, w, p.began)
		// A new CRD takes a moment to be served.
		const timeout, step = 10 * time.Second, 50 * time.Millisecond
		deadline := time.Now().Add(timeout)
		for pause := step; cluster.IsPrerequisiteMissing(kind.err) && slices.Contains(defined, w.kind.GroupKind()) && time.Now().Before(deadline); pause += step {
			asked := time.Now()
			time.Sleep(pause)
			kind = p.watchKind(ctx, w, asked)
		}
		mu.Lock()
		defer mu.Unlock()
		kinds[w] = kind
	})
	return kinds
}

func (p *pass) watchKind(ctx context.Context, w watch, since time.Time) watchedKind {
	resource, err := p.Client.Mapper.Resolve(ctx, w.kind, since)
	if err != nil {
		return watchedKind{err: err}
	}
	if err = p.Cache.Watch(ctx, resource, w.scope); apierrors.IsNotFound(err) {
		// Discovery is out of date. It may know another version, or none.
		if err = p.Client.Mapper.Refresh(ctx, since); err == nil {
			if resource, err = p.Client.Mapper.Find(w.kind); err == nil {
				err = p.Cache.Watch(ctx, resource, w.scope)
			}
		}
	}
	return watchedKind{resource, err}
}

// carryOut runs tasks, and once more those that had to store their drift first.
func (p *pass) carryOut(ctx context.Context, tasks []*task) error {
	for len(tasks) > 0 {
		inParallel(p.stop, tasks, func(t *task) { t.run(ctx) })
		var again []*task
		stopped := false
		for _, t := range tasks {
			stopped = stopped || !t.ran
			p.collect(t)
			if t.storeFirst {
				t.ran, t.storeFirst, t.route, t.outcome = false, false, plan.Examine, Outcome{}
				again = append(again, t)
			}
		}
		if stopped {
			return errStopped
		}
		tasks = again
		if len(tasks) > 0 {
			if err := p.save(ctx); err != nil {
				for _, t := range tasks {
					delete(p.memory, t.Desired.ID)
				}
				return err
			}
		}
	}
	return nil
}

func (p *pass) collect(t *task) {
	id := t.Desired.ID
	p.inventory.Entries[id], p.memory[id] = t.Entry, t.memory
	p.result.Rescope = p.result.Rescope || t.misscoped
	p.result.Recovered = p.result.Recovered || t.recovered
	if t.forecast != nil {
		p.result.Previews = append(p.result.Previews, *t.forecast)
	}
	o := t.outcome
	if o.Change != "" || len(o.Findings)+len(o.Resolved)+len(o.Warnings) > 0 {
		o.Object, o.File = object.Reference{ID: id, Version: t.Desired.Version, UID: t.live.UID}, t.Desired.File
		p.result.Outcomes = append(p.result.Outcomes, o)
		p.result.PrerequisiteApplied = p.result.PrerequisiteApplied || t.wrote && plan.GetStage(id) == plan.StagePrerequisites
	}
}
