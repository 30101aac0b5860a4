package agent

import (
	"context"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/report"
	"github.com/trueup-dev/trueup/internal/sync"
)

// Passes wait in two lanes, so that a large push holds up no repair of drift.
const (
	repairLane = iota
	pushLane
	laneCount

	laneWidth = 8
)

type lane struct {
	waiting []*syncState
	running int
}

// wake has a sync make a pass, now or after the one that it is in.
func (a *agent) wake(s *syncState) {
	if s == nil || s.queued {
		return
	}
	s.queued = true
	if !s.busy {
		a.enqueue(s)
	}
}

func (a *agent) enqueue(s *syncState) {
	l := &a.lanes[repairLane]
	if s.applyPending {
		l = &a.lanes[pushLane]
	}
	if s.applyPending && s.urgent {
		l.waiting = slices.Insert(l.waiting, 0, s)
	} else {
		l.waiting = append(l.waiting, s)
	}
}

func (a *agent) wakeAt(s *syncState, at time.Time) {
	if s.timer != nil {
		s.timer.Stop()
	}
	if !at.IsZero() {
		s.timer = time.AfterFunc(time.Until(at), func() { a.post(func() { a.wake(a.syncs[s.name]) }) })
	}
}

func (a *agent) startPasses(ctx context.Context) {
	for i := range a.lanes {
		l := &a.lanes[i]
		for l.running < laneWidth && len(l.waiting) > 0 {
			s := l.waiting[0]
			l.waiting, s.queued = l.waiting[1:], false
			// A sync that has said nothing yet is woken again when it does.
			if a.syncs[s.name] == s && (s.render != nil || s.renderErr != nil || s.dormant || s.stranded(a.retired)) {
				a.startPass(ctx, s, l)
			}
		}
	}
}

func (a *agent) startPass(ctx context.Context, s *syncState, l *lane) {
	job, fresh, source := a.jobFor(s), s.applyPending, s.source
	if a.preview != nil {
		a.preview.lift(s.name, &job)
	}
	ctx, s.interrupt = context.WithCancel(ctx)
	told := report.Reconcile{Fresh: fresh, Suspensions: job.Suspensions, ApproveCommand: a.approveCommand(s.name)}
	if s.render != nil {
		told.Revision = s.render.Revision
	}
	if s.renderErr != nil {
		told.FailedRevision = source.revision
	}
	first := !s.passed
	s.applying = fresh
	s.busy, s.applyPending, s.passed, s.next = true, false, true, pending{}
	l.running++
	a.workers.Go(func() {
		told.Result = s.syncer.Reconcile(ctx, job)
		if !job.Dormant {
			a.reporter.ReportReconcile(told)
		} else if first && len(told.Problems) > 0 {
			a.Log.Warn("an inventory that no sync uses cannot be read", "error", told.Problems[0])
		}
		a.post(func() {
			l.running--
			s.interrupt()
			if a.preview != nil {
				a.preview.collect(s.name, told.Result)
			}
			a.endPass(s, job, told.Result)
			if fresh {
				a.applied(source)
			}
			a.wakeDependents()
		})
	})
}

func (a *agent) jobFor(s *syncState) sync.Request {
	job := sync.Request{
		View: a.viewOf(s), Dir: s.dir, Policy: a.policy, Prune: true, Dormant: s.dormant, Ended: s.ended, Settled: true,
		Assignment: a.env.Ownership.Assign(s.name, a.activity), Unvetted: s.unvetted,
		Render: s.render, RenderErr: s.renderErr, Doubt: s.doubt, EmptyRenderErr: s.vacant, Plain: s.plain, WasBuilt: a.mayHaveLostKustomization(s),
		Assessment: s.next.review, Orphans: s.next.orphans, Approval: a.control.Approvals[s.name],
		Reconsider: s.next.reconsider, Retry: s.next.retry, NewRules: s.next.newRules, InventoryTouched: s.next.inventoryTouched,
	}
	job.Suspensions, job.Reclaims = a.suspensionsOf(s, a.control), a.control.Reclaims
	job.Suspended, job.Offline = a.suspendedSyncs(), s.source == nil && s.render == nil && !s.dormant
	if s.entry != nil {
		job.Mode, job.Wait, job.Timeout = s.entry.Mode, a.dependencies(s.entry), *s.entry.Timeout
		job.Needed = a.needed(s.entry)
		if a.preview == nil {
			job.PruneAwaits, job.PruneSoon = s.source.pruneWait.awaits, s.source.pruneWait.ends
		}
		job.Source, job.Pattern, job.Validation, job.Prune = s.entry.Source, s.entry.Path, s.entry.Validation, *s.entry.Prune
		job.Push, job.Settled, job.Offline = s.source.push, s.source.settledFor(s), s.source.revision == ""
		job.Upgrade, job.LostJobs, job.HasJobRecords = s.getUpgrade(), s.source.lostJobs, s.source.hasJobRecords
	}
	if job.Assessment == nil && job.Settled {
		job.Assessment = a.lateReview(s, job)
	}
	if s.hasRemovals, s.awaitsSources = len(job.Assignment.PruneCandidates) > 0, false; s.hasRemovals {
		a.addPruneContext(s, &job)
	}
	return job
}

func (a *agent) endPass(s *syncState, job sync.Request, result sync.Result) {
	s.inventory, s.unapplied = result.Inventory, result.Unapplied
	s.jobs = listExpiringJobs(s.inventory)
	if result.Stored && !result.Again && job.Render != nil && job.RenderErr == nil && !job.Offline {
		s.isUpgraded = false
	}
	a.recordPruneEffects(s, result)
	blocksPruning := s.unapplied || s.broken()
	if s.blocksPruning && !blocksPruning {
		a.wakeHeld()
	}
	s.busy, s.applying, s.blocksPruning = false, false, blocksPruning
	s.waited, s.inWave = sync.Wait{}, result.Waited != job.Wait && result.Waited.For != ""
	if result.Waited == job.Wait {
		s.waited = job.Wait
	}
	s.lacking, s.hopeful, s.incomplete = result.PrerequisiteMissing, result.Retryable, result.Incomplete
	s.awaitsSettling = (!job.Settled || job.PruneAwaits != "") && (len(job.Assignment.PruneCandidates) > 0 || result.PrerequisiteMissing)
	// One that cannot be read says so itself.
	if s.unstored = ""; !result.Stored && s.syncer.Record().Err() == nil {
		s.unstored = result.Problems[0]
	}
	if result.Stored {
		a.env.Ownership.RecordInventory(s.name, result.Inventory)
		if !s.queued && !s.hasRemovals {
			// A review that arrived during the pass has nothing to judge, and must not be applied to a later push's removals.
			s.next.review = nil
		}
	} else {
		s.next.keep(job)
	}
	if result.Closed && !s.queued && !s.rendering && (s.ended || s.dormant) {
		a.wakeAt(s, time.Time{})
		delete(a.syncs, s.name)
		delete(a.waiters, s)
		a.env.Ownership.RemoveSync(s.name)
	} else {
		a.followUp(s, job, result)
	}
	a.wakeOthers(s, job, result)
	a.orphans.isSweepRequested = a.orphans.isSweepRequested || result.Recovered
	if result.ApplyTime > 0 {
		a.tidyLater()
	}
}

// keep passes on what a failed pass may not have taken in.
func (p *pending) keep(job sync.Request) {
	if job.Assessment != nil {
		p.addReview(*job.Assessment)
	}
	p.orphans, p.newRules = append(p.orphans, job.Orphans...), p.newRules || job.NewRules
}

func (a *agent) followUp(s *syncState, job sync.Request, result sync.Result) {
	if s.queued {
		a.enqueue(s)
	}
	a.wakeAt(s, result.RequeueAt)
	a.checkStored(s)
	if len(result.Cleared) > 0 {
		a.admit(s, result.Cleared)
	}
	if result.Rescope {
		if r, err := a.fitter().rescope(s.desiredState, s.entry); err != nil {
			s.renderErr = err
		} else {
			a.declare(s, r)
		}
	}
	waitIsOver := false
	s.waitsFor = ""
	if job.Assignment.Waiting != nil {
		s.waitsFor = a.env.Ownership.GetOwner(job.Assignment.Waiting.ID)
		waitIsOver = s.waitsFor == "" || a.activity(s.waitsFor) == plan.Idle
	}
	if delete(a.waiters, s); s.waitsFor != "" || s.waited.For != "" {
		a.waiters[s] = true
	}
	if result.Again || result.Rescope || waitIsOver || s.awaitsSettling && !job.Settled && s.source.settledFor(s) {
		s.next.retry = true
		a.wake(s)
	}
	if s.next.retry && result.PrerequisiteMissing {
		a.retryInPush(s)
	}
}

// retryInPush wakes a sync whose missing namespace or kind may have arrived. Until a push has
// settled, pruning waits for that retry: the failed creations would hold the push's deletions.
func (a *agent) retryInPush(s *syncState) {
	if s.source != nil && !s.source.settledFor(nil) {
		a.freshen(s)
	}
	a.wake(s)
}

// wakeHeld has each sync that holds a deletion see whether the reason has ended.
func (a *agent) wakeHeld() {
	for _, s := range a.syncs {
		if s.inventory.Status.Hold != "" || s.busy && (s.ended || len(a.sources) > 1) {
			a.wake(s)
		}
	}
}

// wakeOthers wakes the syncs that a pass may have unblocked.
func (a *agent) wakeOthers(s *syncState, job sync.Request, result sync.Result) {
	if result.Stored {
		for _, giver := range job.Assignment.PreviousOwners {
			a.wake(a.syncs[giver])
		}
	}
	for other := range a.waiters {
		if other.waitsFor == s.name && other != s {
			other.waitsFor = ""
			a.wake(other)
		}
	}
	if !result.PrerequisiteApplied {
		return
	}
	for _, other := range a.syncs {
		if other != s && (other.lacking || other.busy) {
			other.next.retry = true
			if other.lacking {
				a.retryInPush(other)
			}
		}
	}
}

func (a *agent) approveCommand(name string) string {
	command := "trueup approve " + name
	if a.Config.Name != "trueup" {
		command += " --agent-name " + a.Config.Name
	}
	if a.Config.Namespace != "trueup-system" {
		command += " --agent-namespace " + a.Config.Namespace
	}
	return command
}
