package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/policy"
)

// examine decides on the object as it was last read, and acts on that.
func (t *task) examine(ctx context.Context) error {
	resting := plan.Memo{Desired: t.Desired.Digest, Live: t.live.Fingerprint}
	switch {
	case t.live.UID == "" && t.IsExpired() && !t.pass.Cache.WasInterrupted(t.kind.resource, t.Desired.ID):
		t.Entry = t.BuildUnwrittenEntry()
		t.rest(resting)
		return nil
	case t.live.UID == "" && t.pause != "":
		t.restAbsent()
		return nil
	case t.live.UID == "":
		return t.writePlainly(ctx)
	case t.live.Terminating:
		t.rest(resting)
		t.memory.waiting = fmt.Sprintf("the finalizers of %s, which is being deleted and will then be created again", t.Desired.ID)
		return nil
	case t.Desired.Marks.ApplyPolicy == object.ApplyIfNotPresent:
		t.Entry = t.BuildUnwrittenEntry()
		t.rest(resting)
		return nil
	}
	if t.pause = t.pass.pauseOf(t.Desired.ID); t.pause == "" && t.live.Marks.ApplyPolicy == object.ApplyNever {
		t.pause = plan.Excluded
	}
	t.recovered = t.pass.reserved[t.Desired.ID] && t.live.IsManagedBy(t.Agent)

	c := plan.ObjectInput{
		Object: t.Object, Live: t.live, Policy: t.pass.job.Policy, Backoff: t.memory.fights, Now: time.Now(),
		Pause: t.pause, Reclaimed: t.pass.job.Reclaims[t.Desired.ID],
		ServedVersions: t.pass.Client.Mapper.ListVersions(t.Desired.ID.GroupKind()),
	}
	step, err := t.decide(ctx, &c)
	if err != nil {
		return err
	}
	err = t.perform(ctx, step)
	if (t.Desired.Replace || t.live.Marks.Force) && !t.Desired.Marks.ForbidReplace && cluster.IsImmutable(err) {
		err = t.replace(ctx, step, err)
		if err == nil || t.live.UID == "" {
			return err
		}
	} else if apierrors.IsInvalid(err) && !cluster.IsConflict(err) {
		err = t.tryEvicting(ctx, c, step.UndeclaredSiblings, err)
	}
	if err == nil || cluster.IsTransient(err) && !errors.As(err, new(*refusal)) || cluster.IsConflict(err) || cluster.IsRemovedVersion(err) {
		return err
	}
	return cmp.Or(t.standRefused(ctx, c), err)
}

// standRefused records and reports the drift of an object that the server will not let be written.
func (t *task) standRefused(ctx context.Context, c plan.ObjectInput) error {
	c.Live, c.Rejected = t.live, true
	step, err := t.decide(ctx, &c)
	if err != nil {
		return err
	}
	tries := t.memory.tries
	err = t.settle(step, nil)
	t.memory.tries = tries
	return err
}

// tryEvicting finds the field that makes a write invalid. Only the server knows
// which fields of a custom resource exclude each other. It returns err if none does.
func (t *task) tryEvicting(ctx context.Context, c plan.ObjectInput, neighbours []field.Path, err error) error {
	const maxAttempts = 5
	for _, neighbour := range neighbours[:min(len(neighbours), maxAttempts)] {
		c.Live, c.Evict = t.live, neighbour
		retry, retryErr := t.decide(ctx, &c)
		if retryErr == nil {
			retryErr = t.perform(ctx, retry)
		}
		if !apierrors.IsInvalid(retryErr) {
			return retryErr
		}
	}
	return err
}

// decide finds out whatever the planner asks for, until it gives a step.
func (t *task) decide(ctx context.Context, c *plan.ObjectInput) (plan.ObjectPlan, error) {
	for {
		step, err := plan.Decide(*c)
		if err != nil {
			return step, &refusal{err}
		}
		switch step.Needs {
		case plan.NeedNothing:
			return step, nil
		case plan.NeedAutoscaled:
			var targeted bool
			targeted, err = t.pass.Autoscalers.IsTarget(ctx, t.Desired.ID)
			c.Autoscaled = new(targeted || t.pass.Ownership.IsAutoscaled(t.Desired.ID) || t.pass.wouldAutoscale(t.Desired.ID))
		case plan.NeedDryRun:
			err = t.dryRun(ctx, c)
		}
		if err != nil {
			return step, err
		}
	}
}

// refusal is the planner's verdict, which no retry changes.
type refusal struct{ error }

func (r *refusal) Unwrap() error { return r.error }

func (t *task) dryRun(ctx context.Context, c *plan.ObjectInput) error {
	body, err := t.BuildContent()
	if err != nil {
		return err
	}
	c.DryRun, err = t.send(ctx, body, cluster.ApplyOptions{Force: true, DryRun: true})
	if err != nil && (cluster.IsConflict(err) || cluster.IsTransient(err)) {
		return err
	}
	// A forced apply of all of Git may be invalid where the planned one is not.
	c.DryRunRejected = err != nil
	return nil
}

func (t *task) perform(ctx context.Context, step plan.ObjectPlan) error {
	if step.Body == nil {
		return t.settle(step, nil)
	}
	if err := t.checkScaleDown(ctx, step); err != nil {
		return err
	}
	if t.pass.DryRun != nil {
		return t.pretend(ctx, step)
	}
	before, change := t.live, t.changeBy(step)
	if step.ManagedFields != nil {
		if err := t.setOwners(ctx, step.ManagedFields); err != nil {
			return err
		}
	}
	answer, err := t.send(ctx, step.Body, cluster.ApplyOptions{Force: true})
	if err != nil {
		if step.ManagedFields != nil {
			t.undoHandover(ctx, step, before, err)
		}
		return err
	}
	if answer, err = t.emptyHollows(ctx, step, answer); err != nil {
		return err
	}

	t.outcome.Change = change
	for _, f := range t.handedOver {
		if !slices.ContainsFunc(step.Findings, func(g plan.Finding) bool { return g.Path.IsWithin(f.Path) }) {
			step.Findings = append(step.Findings, f)
		}
	}
	return t.settle(step, answer)
}

// changeBy says what a step does to an existing object on Git's behalf.
func (t *task) changeBy(step plan.ObjectPlan) Change {
	switch {
	case step.Adoption != nil:
		return Adopted
	case t.IsUnapplied() || t.live.Sync != t.Sync && t.live.Applied:
		return Updated
	}
	return ""
}

// emptyHollows finishes a write whose apply has been answered, and returns the final answer.
func (t *task) emptyHollows(ctx context.Context, step plan.ObjectPlan, answer []byte) ([]byte, error) {
	if len(step.CollectionsToClear) == 0 {
		return answer, nil
	}
	if err := t.see(answer); err != nil {
		return nil, err
	}
	answer, err := t.pass.Client.ReplaceFields(ctx, t.kind.resource, t.live, step.CollectionsToClear, step.Body)
	if err != nil {
		// The apply's own overwrites have been made, and no later look will find them.
		for _, f := range step.Findings {
			if f.Action == policy.Overwrite && !f.BackingOff && !slices.ContainsFunc(step.CollectionsToClear, f.Path.IsWithin) {
				t.tell(f)
			}
		}
	}
	return answer, err
}

func (t *task) setOwners(ctx context.Context, managedFields []any) error {
	answer, err := t.pass.Client.SetManagedFields(ctx, t.kind.resource, t.live, managedFields)
	if err != nil {
		return err
	}
	return t.see(answer)
}

// undoHandover gives fields back after a failed apply, so that the next look
// still finds who set them. Where that cannot be done, the task remembers.
func (t *task) undoHandover(ctx context.Context, step plan.ObjectPlan, before object.Live, cause error) {
	if content, err := object.Decode(before.JSON); err == nil && !cluster.IsConflict(cause) {
		owners, _, _ := unstructured.NestedSlice(content, "metadata", "managedFields")
		if len(owners) > 0 && t.setOwners(ctx, owners) == nil {
			return
		}
	}
	for _, f := range step.Findings {
		if f.Action == policy.Overwrite && !f.BackingOff {
			t.handedOver = append(t.handedOver, f)
		}
	}
}

// send applies a body. Below strict validation it drops the fields that the
// schema lacks, as the server lets none through an apply.
func (t *task) send(ctx context.Context, body map[string]any, options cluster.ApplyOptions) ([]byte, error) {
	var warnings []string
	for {
		answer, err := t.pass.Client.Apply(ctx, t.kind.resource, t.Desired.ID, body, t.live, options)
		if err == nil {
			for _, warning := range answer.Warnings {
				warnings = append(warnings, t.ListSecrets(t.live).Clean(warning))
			}
			if !options.DryRun {
				t.outcome.Warnings = warnings
			}
			return answer.JSON, nil
		}
		dropped := false
		for _, unknown := range cluster.ListUnknownFields(err) {
			if t.pass.job.Validation != Strict && field.RemoveByServerPath(body, unknown) {
				dropped = true
				if t.pass.job.Validation == Warn {
					warnings = append(warnings, fmt.Sprintf("dropped %s, which the schema lacks", t.ListSecrets(t.live).CleanPath(unknown[1:])))
				}
			}
		}
		if !dropped {
			return nil, err
		}
	}
}
