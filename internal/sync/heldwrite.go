package sync

import (
	"context"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/plan"
)

// heldError stops a write that needs approval.
type heldError struct {
	holds inventory.Holds
	// needsRecheck is whether the holds can end with no change to the object.
	needsRecheck bool
}

func (e *heldError) Error() string { return e.holds.String() }

// requireApproval returns nil if each of holds has been approved for Git's present object.
func (t *task) requireApproval(holds inventory.Holds, needsRecheck bool) error {
	if t.Entry.HeldWrite != nil {
		holds = t.Entry.HeldWrite.FilterUnapproved(holds...)
	}
	if len(holds) == 0 {
		return nil
	}
	return &refusal{&heldError{holds, needsRecheck}}
}

// recordHeldWrite stores the holds in the entry, for an approval to refer to.
func (t *task) recordHeldWrite(held *heldError) {
	write := inventory.HeldWrite{Since: time.Now().UTC(), Desired: t.Desired.Digest}
	if t.Entry.HeldWrite != nil {
		write = *t.Entry.HeldWrite
	}
	write.Held = held.holds
	t.Entry = new(*t.Entry)
	t.Entry.HeldWrite, t.forecast = &write, nil
	t.memory = &objectState{Desired: t.Desired.Digest, Live: t.live.Fingerprint, fights: t.memory.fights, tries: t.memory.tries, holds: held.holds}
	if held.needsRecheck {
		t.memory.recheck()
	}
}

// checkScaleDown holds a write that makes a StatefulSet delete claims.
func (t *task) checkScaleDown(ctx context.Context, step plan.ObjectPlan) error {
	if !t.Desired.DeletesClaimsOnScale && !t.live.DeletesClaimsOnScale {
		return nil
	}
	scaleDown := plan.FindScaleDown(t.live, step)
	if scaleDown == nil {
		return nil
	}
	graph, err := t.pass.buildOwnerGraph(ctx, t.live, t.pass.began)
	if err != nil {
		return err
	}
	return t.requireApproval(scaleDown.FindHolds(graph, t.Desired.Marks.AllowDataLoss), true)
}
