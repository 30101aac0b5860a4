package sync

import (
	"cmp"
	"context"
	gosync "sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// DryRunState makes passes decide as ever, and then only note what they would do.
// It stands in for the effects that later decisions depend on. It is safe for
// concurrent use, and a nil one has done nothing.
type DryRunState struct {
	// Focus, if set, is the only object to look at. It is looked at even if nothing has changed.
	Focus *object.ID

	mu      gosync.Mutex
	changes map[object.ID]Change
	kinds   map[schema.GroupKind]object.Definition
}

// ObjectPreview is what a pass would do with one object.
type ObjectPreview struct {
	Desired object.Desired
	Live    object.Live
	Change  Change
	// Edits are Git's changes; Findings, all the drift, however old.
	Edits    []drift.Edit
	Findings []plan.Finding
	// Standing is the drift that the inventory has.
	Standing []inventory.Drift
	// Sensitive is whether none of its values may be shown.
	Sensitive bool
	// Blocked is whether a conflict keeps the object from being written.
	Blocked bool
}

// What would become of an object that has left Git.
const (
	deleted Change = "deleted"
	dropped Change = "dropped"
)

func (p *DryRunState) note(id object.ID, change Change, defines *object.Definition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changes == nil {
		p.changes, p.kinds = map[object.ID]Change{}, map[schema.GroupKind]object.Definition{}
	}
	p.changes[id] = change
	if defines != nil {
		p.kinds[defines.Kind] = *defines
	}
}

func (p *DryRunState) changeOf(id object.ID) (Change, bool) {
	if p == nil {
		return "", false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	change, noted := p.changes[id]
	return change, noted
}

// Dropped reports whether an object would no longer be the agent's.
func (p *DryRunState) Dropped(id object.ID) bool {
	change, _ := p.changeOf(id)
	return change == dropped || change == deleted
}

// Deleted reports whether an object would be gone.
func (p *DryRunState) Deleted(id object.ID) bool {
	change, _ := p.changeOf(id)
	return change == deleted
}

// Definition returns what a CRD that would be written says of a kind.
func (p *DryRunState) Definition(kind schema.GroupKind) (object.Definition, bool) {
	if p == nil {
		return object.Definition{}, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	definition, found := p.kinds[kind]
	return definition, found
}

func (p *DryRunState) createdNamespace(name string) bool {
	change, _ := p.changeOf(object.ID{Kind: object.Namespace.Kind, Name: name})
	return change == Created
}

// route amends the triage. What would have been written must not be looked at
// again, as the cluster does not show it.
func (p *DryRunState) route(id object.ID, route plan.Operation, live object.Live) plan.Operation {
	_, done := p.changeOf(id)
	switch {
	case p == nil:
		return route
	case done, p.Focus != nil && *p.Focus != id:
		return plan.Skip
	case route == plan.Update, p.Focus != nil && live.UID != "":
		return plan.Examine
	}
	return route
}

// pretendUnseen deals with an object that the server cannot be asked about yet,
// as its namespace or its kind comes with the same commit. It reports whether it did.
func (t *task) pretendUnseen() bool {
	id, dryRun := t.Desired.ID, t.pass.DryRun
	definition, defined := dryRun.Definition(id.GroupKind())
	switch {
	case defined && t.kind.err != nil && definition.Namespaced != (id.Namespace != ""):
		t.misscoped = true
	case defined && t.kind.err != nil && t.IsWritten():
		t.pretended(ObjectPreview{Change: Updated})
	case defined && t.kind.err != nil, dryRun.createdNamespace(id.Namespace):
		t.pretended(ObjectPreview{Change: Created})
	default:
		return false
	}
	return true
}

// pretend tries a step's body in a dry run.
func (t *task) pretend(ctx context.Context, step plan.ObjectPlan) error {
	answer, err := t.send(ctx, step.Body, cluster.ApplyOptions{Force: t.live.UID != "", DryRun: true})
	_, newSchema := t.pass.DryRun.Definition(t.Desired.ID.GroupKind())
	// A dry run cannot be given the new schema, nor the handover that removes a rival field.
	unfair := newSchema && cluster.IsInvalidObject(err) ||
		apierrors.IsInvalid(err) && !cluster.IsImmutable(err) && step.ManagedFields != nil && len(step.Removes) > 0
	if err != nil && (!unfair || cluster.IsConflict(err)) {
		return err
	}
	forecast := ObjectPreview{Change: Created, Findings: step.Findings}
	if t.live.UID != "" {
		forecast.Change = t.changeBy(step)
		if forecast.Edits, err = t.ListEdits(step, t.live, answer); err != nil {
			return err
		}
	}
	t.pretended(forecast)
	return nil
}

func (t *task) pretended(forecast ObjectPreview) {
	t.foresee(forecast)
	t.pass.DryRun.note(t.Desired.ID, forecast.Change, t.Desired.Definition)
	t.Entry = new(*t.Entry)
	t.Entry.UID, t.Entry.Desired = cmp.Or(t.live.UID, "pretended"), t.Desired.Digest
	t.memory, t.wrote, t.outcome.Change = &objectState{}, true, forecast.Change
}

func (t *task) foresee(forecast ObjectPreview) {
	if t.pass.DryRun != nil {
		forecast.Desired, forecast.Live, forecast.Standing = t.Desired, t.live, t.Entry.Drift
		forecast.Sensitive, t.forecast = t.IsSensitive(), &forecast
	}
}
