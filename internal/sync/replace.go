package sync

import (
	"cmp"
	"context"
	"errors"

	"github.com/trueup-dev/trueup/internal/plan"
)

// replace deletes an object whose immutable field Git has changed, and creates it
// again. It returns refused, the server's error, if Git has changed nothing.
func (t *task) replace(ctx context.Context, step plan.ObjectPlan, refused error) error {
	if !t.IsUnapplied() {
		return refused
	}
	if why := plan.ExplainIrreplaceable(t.live); why != "" {
		return &refusal{errors.New(why)}
	}
	body, err := t.BuildContent()
	if err != nil {
		return err
	}
	// Never delete what could not be created again.
	if err := t.pass.Client.CheckCreate(ctx, t.kind.resource, t.Desired.ID, body); err != nil {
		return err
	}
	holds, needsRecheck, err := t.pass.findLossHolds(ctx, t.Object, t.live, t.pass.began, false)
	if err = cmp.Or(err, t.requireApproval(holds, needsRecheck)); err != nil {
		return err
	}
	lost := plan.ListReplacementFindings(step.Findings)
	if t.pass.DryRun != nil {
		edits, err := t.ListEdits(step, t.live, nil)
		t.pretended(ObjectPreview{Change: Replaced, Edits: edits, Findings: lost})
		return err
	}
	if _, err := t.pass.Client.Delete(ctx, t.kind.resource, t.live); err != nil {
		return err
	}
	t.tell(lost...)
	// Finalizers may keep it for a while, or it may be gone already.
	if err := t.read(ctx); err != nil {
		return err
	}
	err = t.examine(ctx)
	if t.outcome.Change == Created {
		t.outcome.Change = Replaced
	}
	return err
}
