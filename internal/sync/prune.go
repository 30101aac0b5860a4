package sync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// prune deletes the objects that were removed from Git, as far as their order and their holds allow.
func (p *pass) prune(ctx context.Context) {
	if p.job.Dormant || len(p.job.Assignment.PruneCandidates) == 0 || !p.job.Prune && p.DryRun != nil {
		return
	}
	began := time.Now()
	tasks := p.buildPruneTasks(ctx)
	if !p.job.Prune {
		p.forgetDeletedOrphans(tasks)
		return
	}
	if p.result.PrerequisiteApplied && slices.ContainsFunc(p.job.Siblings, func(s plan.Sibling) bool { return s.Creates.FirstFailed.Name != "" }) {
		// The sibling may only have lacked the namespace or the kind that this pass brought, and is about to retry.
		p.result.Again = true
	} else if p.job.PruneAwaits == "" && p.result.Waited.For == "" {
		p.runInPruneOrder(ctx, tasks)
	}
	for _, t := range tasks {
		if t.needsController() && p.job.Mode != Observe {
			definition := object.ID{Group: object.CRD.Group, Kind: object.CRD.Kind, Name: t.kind.resource.Plural + "." + t.ID.Group}
			p.result.Finalizers = append(p.result.Finalizers, plan.PendingFinalizer{ID: t.ID, Push: t.entry.Removal.Push, Definition: definition})
		}
	}
	// One object for each push and kind is enough to hold back the other syncs.
	p.result.Finalizers = slices.CompactFunc(p.result.Finalizers, func(a, b plan.PendingFinalizer) bool { return a.Push == b.Push && a.Definition == b.Definition })
	if len(p.result.Pruned) > 0 {
		p.result.PruneTime = time.Since(began)
	}
}

// buildPruneTasks returns a task for each removed object, in the order of pruning.
func (p *pass) buildPruneTasks(ctx context.Context) []*pruneTask {
	var tasks []*pruneTask
	for _, departure := range p.job.Assignment.PruneCandidates {
		if entry := p.inventory.Entries[departure.ID]; entry != nil && (entry.Removal != nil || !p.job.Prune) {
			tasks = append(tasks, &pruneTask{PruneCandidate: departure, pass: p, entry: entry, memory: p.recall(entry.ID)})
		}
	}
	inParallel(p.stop, tasks, func(t *pruneTask) { t.resolve(ctx) })
	slices.SortStableFunc(tasks, func(a, b *pruneTask) int { return a.rank.Compare(b.rank) })
	return tasks
}

// forgetDeletedOrphans drops the entries of unpruned objects that someone else has deleted or taken over.
func (p *pass) forgetDeletedOrphans(tasks []*pruneTask) {
	for _, t := range tasks {
		if t.isWatched && t.cached.Agent != p.Self.Name {
			p.forget(t.ID)
		}
	}
}

func (p *pass) runInPruneOrder(ctx context.Context, tasks []*pruneTask) {
	doubts := plan.PruneGuards{
		Render: cmp.Or(p.unbuilt(), p.job.Doubt), EmptyFiles: p.inventory.Render.EmptyFiles,
		Unapplied: p.unapplied(), UnavailableSource: p.job.UnavailableSource, Siblings: p.job.Siblings,
	}
	var barrier plan.PruneBarrier
	for _, t := range tasks {
		if t.hasUnknownRank() {
			barrier.Add(t.entry.Removal.Since, false)
		}
	}
	foreignFinalizers := p.listForeignFinalizers(tasks)
	for len(tasks) > 0 {
		size := 1
		for size < len(tasks) && tasks[size].rank == tasks[0].rank {
			size++
		}
		// Two syncs must not wait for each other's custom resources.
		waitsForOthers := !slices.ContainsFunc(tasks, (*pruneTask).needsController)
		var eligible []*pruneTask
		for _, t := range tasks[:size] {
			if !t.isEligible() {
				continue
			}
			t.doubts, t.suspects = doubts.ListHolds(t.entry, t.UnrenderedSharers)
			// A preview shows the end state.
			t.isBlocked = p.DryRun == nil && (barrier.Blocks(t.entry.Removal.Since) || waitsForOthers && p.awaitsForeignFinalizer(t, foreignFinalizers))
			eligible = append(eligible, t)
		}
		inParallel(p.stop, eligible, func(t *pruneTask) { t.run(ctx) })
		for _, t := range tasks[:size] {
			p.collectPruneTask(t)
			if t.blocksLaterRanks() {
				barrier.Add(t.entry.Removal.Since, t.needsController())
			}
		}
		tasks = tasks[size:]
	}
}

// listForeignFinalizers returns the other syncs' pending finalizers whose controller one of tasks may delete.
func (p *pass) listForeignFinalizers(tasks []*pruneTask) []plan.PendingFinalizer {
	return slices.DeleteFunc(slices.Clone(p.job.ForeignFinalizers), func(f plan.PendingFinalizer) bool {
		return !slices.ContainsFunc(tasks, func(t *pruneTask) bool {
			return plan.MayBeController(t.ID) && f.Delays(t.entry.Removal.Push)
		})
	})
}

func (p *pass) awaitsForeignFinalizer(t *pruneTask, finalizers []plan.PendingFinalizer) bool {
	index := slices.IndexFunc(finalizers, func(f plan.PendingFinalizer) bool { return f.Delays(t.entry.Removal.Push) })
	if index < 0 || plan.GetStage(t.ID) == plan.StageAPIExtensions {
		return false
	}
	p.result.AwaitedFinalizer = fmt.Sprintf("the deletion of %s in another sync", finalizers[index].ID)
	return true
}

// unapplied names an object whose change in Git has not reached the cluster.
func (p *pass) unapplied() string {
	share := p.job.Assignment
	for _, d := range share.Owned {
		if p.getPlanObject(d).IsUnapplied() && !p.ranAndExpired(d) {
			return d.ID.String()
		}
	}
	switch {
	case len(p.job.Unvetted) > 0:
		return p.job.Unvetted[0].ID.String()
	case len(share.Conflicts) > 0:
		return share.Conflicts[0].Desired.ID.String()
	case share.Waiting != nil:
		return share.Waiting.ID.String()
	}
	return ""
}

// listPendingCreates returns the declared objects that the sync has not created. hasFailed is whether the pass was cut short.
func (p *pass) listPendingCreates(hasFailed bool) (creates plan.PendingCreates) {
	for _, d := range p.job.Assignment.Owned {
		entry := cmp.Or(p.inventory.Entries[d.ID], &inventory.Entry{})
		if entry.UID != "" || entry.Skipped {
			continue
		}
		state := plan.CreateWaiting
		if m := p.memory[d.ID]; p.job.Mode == Observe {
			state = plan.CreateObserved
		} else if hasFailed || m != nil && (m.failure != "" || m.blocked) {
			state = plan.CreateFailed
		}
		creates.Add(d.ID, entry.AddedBy, state)
	}
	for _, d := range p.job.Unvetted {
		creates.Add(d.ID, "", plan.CreateFailed)
	}
	return creates
}

func (p *pass) ranAndExpired(d object.Desired) bool {
	return p.getPlanObject(d).IsExpired()
}

func (p *pass) collectPruneTask(t *pruneTask) {
	if !t.ran {
		return
	}
	if t.deleted {
		p.result.Pruned = append(p.result.Pruned, t.ID)
	}
	if t.released != "" {
		p.result.Released = append(p.result.Released, Released{t.ID, t.released})
		if t.live.HasOwners {
			p.Ownership.AddKeptKind(t.ID.GroupKind())
		}
	}
	if t.done && p.DryRun != nil {
		p.DryRun.note(t.ID, map[bool]Change{true: deleted, false: dropped}[t.deleted], nil)
	}
	if t.done {
		p.forget(t.ID)
		return
	}
	p.memory[t.ID], p.disposed[t.ID] = t.memory, true
	p.result.HasBlockedDeletions = p.result.HasBlockedDeletions || t.isBlocked
	if t.memory.isDeleting {
		t.doubts = nil
	}
	// A failure to look says nothing about whether the hold has ended.
	if t.memory.failure == "" || len(t.doubts) > 0 {
		p.edit(t.ID, func(e *inventory.Entry) {
			e.Removal.Held, e.Removal.Suspects = e.Removal.FilterUnapproved(slices.Concat(t.doubts, t.memory.holds)...), t.suspects
		})
	}
}
