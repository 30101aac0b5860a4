package agent

import (
	"cmp"
	"maps"
	"slices"
	gosync "sync"
	"time"

	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// addPruneContext tells a job that has removals what the other syncs and sources mean for them.
func (a *agent) addPruneContext(s *syncState, job *sync.Request) {
	getDependents := gosync.OnceValue(func() map[*settings.Sync]bool { return a.listDependents(s.entry) })
	for _, name := range a.namesOf(func(other *syncState) bool { return other != s && other.mayAffectPruning(s) }) {
		other := a.syncs[name]
		sibling := plan.Sibling{
			Sync: name, Broken: other.broken(), MayBeSuccessor: other.maySucceed(s), Names: other.mentions(),
			ChangedBy: other.changedBy, Creates: other.creates,
		}
		if other.render != nil {
			sibling.EmptyFiles = other.render.EmptyFiles
		}
		job.Siblings = append(job.Siblings, sibling)
		for _, finalizer := range other.finalizers {
			finalizer.InDependent = getDependents()[other.entry] || a.env.Ownership.GetOwner(finalizer.Definition) == s.name
			job.ForeignFinalizers = append(job.ForeignFinalizers, finalizer)
		}
	}
	if waiting := job.Assignment.Waiting; waiting != nil && job.PruneAwaits == "" && a.activity(a.env.Ownership.GetOwner(waiting.ID)) == plan.Reconciling {
		// The handover takes one pass, and would otherwise hold the removals as an unapplied change.
		job.PruneAwaits, job.PruneSoon = "the handover of "+waiting.ID.String(), true
	}
	s.awaitsSources = s.source != nil && job.Prune && a.awaitOtherSources(s.source, job)
}

func (s *syncState) mayAffectPruning(pruning *syncState) bool {
	return s.broken() || s.maySucceed(pruning) || s.creates.Count+len(s.finalizers) > 0 || s.render != nil && len(s.render.EmptyFiles) > 0
}

// maySucceed reports whether a change that the sync has not applied may be the new form of the objects of pruning.
func (s *syncState) maySucceed(pruning *syncState) bool {
	return pruning.ended && s.unapplied && s.resembles(pruning) || len(s.unvetted) > 0
}

// listDependents returns the entries that depend on dependency, directly or not.
func (a *agent) listDependents(dependency *settings.Sync) map[*settings.Sync]bool {
	dependents := map[*settings.Sync]bool{}
	for queue := []*settings.Sync{dependency}; len(queue) > 0; queue = queue[1:] {
		for i := range a.Config.Syncs {
			entry := &a.Config.Syncs[i]
			if !dependents[entry] && slices.ContainsFunc(entry.DependencyIndexes, func(j int) bool { return &a.Config.Syncs[j] == queue[0] }) {
				dependents[entry], queue = true, append(queue, entry)
			}
		}
	}
	return dependents
}

// otherSourceTimeout is how long pruning waits for another source's poll before it is held, and so can be approved.
const otherSourceTimeout = 20 * time.Second

// awaitOtherSources keeps a job from pruning until every other source has been polled since src's push began, and
// has applied what that brought. An object that moves to another repository then keeps its UID, whichever is polled first.
func (a *agent) awaitOtherSources(src *sourceState, job *sync.Request) (isWaiting bool) {
	for _, name := range slices.Sorted(maps.Keys(a.sources)) {
		other := a.sources[name]
		if other == src {
			continue
		}
		isStale := other.polledAt.Before(src.pushBeganAt) && a.preview == nil
		if isStale && other.pollRequestedAt.Before(src.pushBeganAt) {
			other.pollRequestedAt = time.Now()
			ring(other.pollTrigger)
			time.AfterFunc(otherSourceTimeout, func() { a.post(func() { a.wakeAwaitingSource(other) }) })
		}
		isSilent := isStale && other.rendering == 0 && time.Since(other.pollRequestedAt) >= otherSourceTimeout
		switch {
		case isSilent || !isStale && other.err != nil && a.preview == nil:
			job.UnavailableSource, isWaiting = cmp.Or(job.UnavailableSource, name), true
		case isStale || !other.tried || other.err == nil && !other.settledFor(nil):
			if isWaiting = true; job.PruneAwaits == "" {
				job.PruneAwaits, job.PruneSoon = "a poll of the source "+name, true
			}
		}
	}
	return isWaiting
}

// wakeAwaitingSource wakes the syncs of other sources whose pruning may wait for src, or be held because of it.
func (a *agent) wakeAwaitingSource(src *sourceState) {
	if len(a.sources) == 1 {
		return
	}
	for _, s := range a.syncs {
		if s.source != src && s.awaitsSources {
			a.wake(s)
		}
	}
}

// recordPruneEffects takes from a pass what bears on other syncs' pruning, and wakes those if some of it has ended.
func (a *agent) recordPruneEffects(s *syncState, result sync.Result) {
	hasEnded := result.Creates.Count < s.creates.Count || s.creates.FirstFailed != result.Creates.FirstFailed && s.creates.FirstFailed.Name != "" ||
		len(s.finalizers) > 0 && !slices.Equal(result.Finalizers, s.finalizers)
	s.creates, s.finalizers, s.awaitsFinalizer = result.Creates, result.Finalizers, result.AwaitedFinalizer != ""
	if !hasEnded {
		return
	}
	for _, other := range a.syncs {
		if other != s && other.hasRemovals && (other.busy || other.awaitsFinalizer || other.inventory.Status.Hold != "") {
			a.wake(other)
		}
	}
}
