package agent

import (
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// syncState is the loop's view of one sync.
type syncState struct {
	name   string
	syncer *sync.Reconciler
	// inventory is as the last pass left it.
	inventory inventory.Inventory

	// source and entry are nil for an inventory that no configured sync has claimed.
	source *sourceState
	entry  *settings.Sync
	dir    string
	// dormant is no longer configured; ended has left its glob, or only holds orphans.
	dormant, ended bool

	desiredState
	// unvetted are those of its objects that the ledger has not been told of, as
	// they lie on no ground that its ServiceAccount was cleared for.
	unvetted  []object.Desired
	cleared   map[sync.AccessScope]bool
	renderErr error
	// names are those in the files of a sync that does not render.
	names map[string]bool
	// rendering is whether a render is under way; fresh, whether one has yet to be applied.
	rendering, applyPending bool
	// inputsChanged is whether the present push changed the sync's inputs; born, whether it had no objects before.
	inputsChanged, born bool
	// urgent is whether that push is a small one, whose passes go ahead of a large one's.
	urgent bool

	queued, busy, passed bool
	// applying is whether the pass under way follows a render.
	applying bool
	// waited is what its last pass waited for in other syncs; inWave, whether it waited for its own objects.
	waited sync.Wait
	inWave bool
	// interrupt has the pass under way start no more work.
	interrupt func()
	// healthAfter is when a change of health may next cause a pass.
	healthAfter time.Time
	// next is what the next pass has to know.
	next pending
	// waitsFor is the sync that has yet to let go of an object that this one declares.
	waitsFor string
	// awaitsSettling is whether it has work for when the push has settled.
	awaitsSettling bool
	// These are from the last pass's sync.Result.
	lacking, hopeful, incomplete, unapplied bool

	// unstored is why its last pass could not write the inventory, which so tells of an earlier one.
	unstored string
	// blocksPruning is whether the sync could then be the reason for another's hold.
	blocksPruning bool

	// changedBy stands for the last push that changed its inputs.
	changedBy object.Digest
	// isUpgraded is whether its inventory is of a render by another build of Trueup.
	isUpgraded bool
	// hasUnrenderedRewind is whether it has not rendered since its source went back in time.
	hasUnrenderedRewind bool
	// hasRemovals is whether its last job had objects to prune; awaitsSources, whether that waited for another source.
	hasRemovals, awaitsSources bool
	// These are from the last pass's sync.Result, for the pruning of other syncs.
	creates         plan.PendingCreates
	finalizers      []plan.PendingFinalizer
	awaitsFinalizer bool
	// jobs are its Jobs that have a TTL.
	jobs []*inventory.Entry

	timer  *time.Timer
	stored storedState
	// parts are those of the stored inventory, as of the last check.
	parts []string
}

type pending struct {
	review           *plan.PruneAssessment
	orphans          []object.Live
	reconsider       []object.ID
	retry, newRules  bool
	inventoryTouched bool
}

func (a *agent) addSync(name string, record *inventory.Record) *syncState {
	s := &syncState{name: name, syncer: sync.New(a.env, record), cleared: map[sync.AccessScope]bool{}}
	s.inventory = s.syncer.Inventory()
	s.jobs = listExpiringJobs(s.inventory)
	a.syncs[name] = s
	a.env.Ownership.RecordInventory(name, s.inventory)
	return s
}

// broken reports whether the sync's present files cannot be trusted to say what it declares.
func (s *syncState) broken() bool {
	return s.renderErr != nil || s.doubt.Reason == inventory.PathMissing && !s.ended || plan.FindLostKustomization(s.inventory.Render, s.plain).Reason != ""
}

func (a *agent) activity(name string) plan.Activity {
	s := a.syncs[name]
	switch {
	case s.rendering || s.render == nil && s.renderErr == nil && !s.dormant && !a.retired:
		return plan.Rendering
	case s.busy:
		return plan.Reconciling
	case a.suspended(name) && a.preview == nil:
		return plan.Paused
	default:
		return plan.Idle
	}
}

// declare sets the desired state of the sync.
func (a *agent) declare(s *syncState, r desiredState) {
	if s.render == nil && len(a.sources) > 1 {
		// A deletion may be held until this sync has had its say.
		a.wakeHeld()
	}
	s.desiredState = r
	for _, other := range a.env.Ownership.Declare(s.name, s.vetted(), s.entry != nil && s.entry.Mode == sync.Observe) {
		a.wake(a.syncs[other])
	}
}

func (a *agent) objectChanged(id object.ID) {
	if s := a.syncs[a.env.Ownership.GetOwner(id)]; s == nil {
		a.orphans.isRequested = true
	} else if !s.dormant {
		a.wake(s)
	}
}

func (a *agent) healthChanged(id object.ID) {
	s := a.syncs[a.env.Ownership.GetOwner(id)]
	if s != nil && (s.inWave || a.needed(s.entry) && a.anyWaits()) {
		a.wake(s)
	} else {
		a.wakeSoon(s)
	}
}

// wakeSoon spaces out the passes that only change the status, as each may write the inventory and a rollout has many steps.
func (a *agent) wakeSoon(s *syncState) {
	const pause = 500 * time.Millisecond
	if s == nil || s.dormant || time.Until(s.healthAfter) > pause {
		return
	}
	wait := max(time.Until(s.healthAfter), 0)
	s.healthAfter = time.Now().Add(wait + pause)
	time.AfterFunc(wait, func() { a.post(func() { a.wake(a.syncs[s.name]) }) })
}

func (a *agent) anyWaits() bool {
	for s := range a.waiters {
		if s.waited.For != "" {
			return true
		}
	}
	return false
}

func (a *agent) reconsider(id object.ID) {
	if s := a.syncs[a.env.Ownership.GetOwner(id)]; s != nil && !s.dormant {
		s.next.reconsider = append(s.next.reconsider, id)
		a.wake(s)
	}
}
