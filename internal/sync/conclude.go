package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
	"github.com/trueup-dev/trueup/internal/redact"
)

var (
	// errStartOver ends a pass whose job is out of date.
	errStartOver = errors.New("start over")
	// errStopped ends a pass that has objects left to apply when the agent stops.
	errStopped = errors.New("the agent stopped before it had applied everything")
)

const maxStatusLength = 900

// conclude stores the inventory with its new status. failure is what cut the pass short.
func (p *pass) conclude(ctx context.Context, failure error) Result {
	switch {
	case errors.Is(failure, errStopped):
		p.inventory.Status.State, p.inventory.Status.Message = inventory.Progressing, failure.Error()
		p.result.Incomplete, failure = true, nil
	case errors.Is(failure, errStartOver):
		p.result.Incomplete, failure = true, nil
	case !p.job.Dormant:
		p.computeStatus()
		p.result.Creates = p.listPendingCreates(failure != nil)
	}
	if failure == nil {
		failure = p.store(ctx)
	}

	p.result.Stored = failure == nil
	if p.result.Stored {
		p.setbacks = 0
	} else {
		p.setbacks++
		problem := cluster.ExplainError(failure, new(redact.Secrets))
		p.result.Problems = append([]string{problem}, p.result.Problems...)
		p.inventory.Status.State, p.inventory.Status.Message = inventory.Failed, problem
		p.result.Retryable = p.setbacks < hopefulTries && p.record.Err() == nil
		p.wake(time.Now().Add(backoff(p.setbacks, 500*time.Millisecond, 15*time.Second)))
	}
	p.withholdUnstored()
	p.result.Inventory, p.result.Reference = p.inventory, p.record.Reference()
	return p.result
}

func (p *pass) store(ctx context.Context) error {
	if len(p.inventory.Entries) > 0 || !p.job.Ended && !p.job.Dormant || p.result.Again {
		return p.save(ctx)
	}
	if err := p.record.Err(); err != nil {
		return err
	}
	err := p.record.Delete(ctx)
	p.result.Closed = err == nil
	return err
}

// withholdUnstored keeps standing drift from being told before it is stored.
func (p *pass) withholdUnstored() {
	p.result.Outcomes, p.untold = append(p.untold, p.result.Outcomes...), nil
	if p.result.Stored {
		return
	}
	standing := func(f plan.Finding) bool { return f.Action != policy.Overwrite }
	for i, o := range p.result.Outcomes {
		later := Outcome{Object: o.Object, File: o.File}
		later.Findings = slices.DeleteFunc(slices.Clone(o.Findings), func(f plan.Finding) bool { return !standing(f) })
		if len(later.Findings) > 0 {
			p.untold = append(p.untold, later)
			p.result.Outcomes[i].Findings = slices.DeleteFunc(o.Findings, standing)
		}
	}
}

func (p *pass) wake(at time.Time) {
	if at.IsZero() {
		return
	}
	// Something that was due and is still so must not have the sync spin.
	if !at.After(p.began) {
		at = time.Now().Add(time.Second)
	}
	if p.result.RequeueAt.IsZero() || at.Before(p.result.RequeueAt) {
		p.result.RequeueAt = at
	}
}

// computeStatus works out the status from what is remembered of each object.
func (p *pass) computeStatus() {
	var conflicts, waits, pending []string
	p.noteFaultsOfGit()
	waits = p.listWaitsForOtherSyncs()
	p.result.Departing = p.job.Ended || p.job.Prune && len(p.inventory.Entries) > len(p.job.Assignment.Owned)
	p.result.Unapplied = p.unapplied() != ""
	p.result.Incomplete = p.job.Assignment.Waiting != nil || p.result.HasBlockedDeletions
	p.eachMemory(func(id object.ID, m *objectState) {
		p.result.Incomplete = p.result.Incomplete || !p.disposed[id] && m.failure+m.waiting != ""
		p.wake(m.RequeueAt)
		p.result.PrerequisiteMissing = p.result.PrerequisiteMissing || m.lacking
		switch {
		case m.lacking && !p.job.Settled:
			waits = append(waits, fmt.Sprintf("other syncs, which may bring what %s needs", id))
		case m.failure != "":
			p.result.Problems = append(p.result.Problems, m.failure)
			p.result.Retryable = p.result.Retryable || !m.refused && m.tries < hopefulTries
		case m.waiting != "":
			waits = append(waits, m.waiting)
			// A Namespace may wait for what another sync is about to prune.
			p.result.Retryable = p.result.Retryable || p.DryRun != nil && m.tries > 0 && m.tries < hopefulTries
		case m.pending && !p.unready[id]:
			pending = append(pending, id.String())
		case m.blocked:
			conflicts = append(conflicts, id.String())
		}
	})

	for _, departure := range p.job.Assignment.PruneCandidates {
		if p.job.Prune && p.pauseOf(departure.ID) != "" && p.inventory.Entries[departure.ID] != nil {
			pending = append(pending, departure.ID.String())
		}
	}
	degraded := p.sumUpHealth()
	if wait := p.result.Waited; wait.For != "" {
		waits, p.result.Incomplete = append([]string{wait.For}, waits...), true
		p.result.Retryable = p.result.Retryable || !wait.Terminal && (degraded == "" || wait == p.job.Wait)
	}
	paused, why := p.sumUpPauses(pending)

	status := &p.inventory.Status
	if p.job.Offline {
		return
	}
	status.Hold = p.holdToken()
	switch {
	case len(p.result.Problems) > 0:
		status.State, status.Message = inventory.Failed, JoinTruncated(p.result.Problems, 1)
	case status.Hold != "":
		status.State, status.Message = inventory.Held, p.describeHold()
	case len(conflicts) > 0:
		status.State, status.Message = inventory.Conflict, "not written, because of a conflict: "+JoinTruncated(conflicts, 3)
	case paused != "":
		status.State, status.Message = paused, why
	case degraded != "" && (p.job.Wait.For == "" || p.result.Waited.For == ""):
		status.State, status.Message = inventory.Degraded, degraded
	case len(waits) > 0:
		status.State, status.Message = inventory.Progressing, "waiting for "+JoinTruncated(waits, 1)
	default:
		status.State, status.Message = inventory.Synced, ""
	}
	status.Message = redact.Truncate(status.Message, maxStatusLength)
}

func (p *pass) listWaitsForOtherSyncs() (waits []string) {
	if waiting := p.job.Assignment.Waiting; waiting != nil {
		waits = append(waits, fmt.Sprintf("another sync to let go of %s", waiting.ID))
	}
	if p.job.PruneAwaits != "" && p.job.Prune && len(p.job.Assignment.PruneCandidates) > 0 {
		waits, p.result.Retryable = append(waits, p.job.PruneAwaits+", before it prunes"), p.result.Retryable || p.job.PruneSoon
	}
	if p.result.AwaitedFinalizer != "" {
		waits = append(waits, p.result.AwaitedFinalizer)
	}
	return waits
}

func (p *pass) noteFaultsOfGit() {
	if p.job.RenderErr != nil {
		p.result.Problems = append(p.result.Problems, p.job.RenderErr.Error())
	}
	if p.job.EmptyRenderErr != nil && len(p.inventory.Entries) == 0 {
		p.result.Problems = append(p.result.Problems, p.job.EmptyRenderErr.Error())
	}
	for _, dispute := range p.job.Assignment.Conflicts {
		p.result.Problems = append(p.result.Problems, fmt.Sprintf("%s: %v", dispute.Desired, dispute.Err))
	}
}

// eachMemory visits, in a stable order, the objects that this pass could act on.
func (p *pass) eachMemory(visit func(object.ID, *objectState)) {
	for _, d := range p.job.Unvetted {
		visit(d.ID, p.denied(d))
	}
	if !p.applyingHeld() {
		for _, d := range p.job.Assignment.Owned {
			if m := p.memory[d.ID]; m != nil {
				visit(d.ID, m)
			}
		}
	}
	for _, departure := range p.job.Assignment.PruneCandidates {
		if m := p.memory[departure.ID]; m != nil && p.disposed[departure.ID] {
			visit(departure.ID, m)
		}
	}
}

func (p *pass) describeHold() string {
	if p.applyingHeld() {
		return p.unbuilt().String()
	}
	var reasons []string
	for _, entry := range p.held() {
		reasons = append(reasons, fmt.Sprintf("%s: %s", entry.ID, entry.GetHolds()))
	}
	return JoinTruncated(reasons, 1)
}

// JoinTruncated lists the first few items, and counts the rest.
func JoinTruncated(items []string, few int) string {
	if len(items) <= few {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s (and %d more)", strings.Join(items[:few], ", "), len(items)-few)
}
