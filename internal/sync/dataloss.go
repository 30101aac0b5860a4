package sync

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
)

// buildOwnerGraph returns the protected objects that live could own, as they were listed after since.
func (p *pass) buildOwnerGraph(ctx context.Context, live object.Live, since time.Time) (*object.OwnerGraph, error) {
	kinds := slices.Concat(plan.ProtectedKinds, p.Cache.ListKeptDependentKinds(), p.Ownership.ListKeptKinds())
	if plan.MayOwnAnyKind(live) {
		resources, _, err := p.listStoredResources(ctx, since)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			kinds = append(kinds, resource.GroupKind())
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return p.Dependents.BuildGraph(ctx, live.ID.Namespace, slices.Compact(kinds), since)
}

// listStoredResources returns every kind that keeps objects, events aside, and the API groups that do not answer.
func (p *pass) listStoredResources(ctx context.Context, since time.Time) (resources []cluster.Resource, unavailable []string, err error) {
	if err := p.Client.Mapper.Refresh(ctx, since); err != nil {
		return nil, nil, err
	}
	resources, unavailable = p.Client.Mapper.ListStoredResources()
	return slices.DeleteFunc(slices.Clone(resources), func(r cluster.Resource) bool { return r.Kind == "Event" }), unavailable, nil
}

// findLossHolds returns the holds for what Git could not restore after live is deleted: its own content and its dependents.
// With no live.JSON it looks only at the latter. needsRecheck is whether a hold can end with no change to live.
func (p *pass) findLossHolds(ctx context.Context, subject plan.Object, live object.Live, since time.Time, allowsDataLoss bool) (holds inventory.Holds, needsRecheck bool, err error) {
	graph, err := p.buildOwnerGraph(ctx, live, since)
	if err != nil {
		return nil, false, err
	}
	holds = plan.FindCascadeHolds(live, graph, allowsDataLoss)
	needsRecheck = len(holds) > 0
	if live.JSON == nil || allowsDataLoss {
		return holds, needsRecheck, nil
	}
	hold, err := subject.FindUnrecoverableData(live)
	if hold.Reason != "" {
		holds = append(holds, hold)
	}
	return holds, needsRecheck, err
}

// checkDataLoss holds or delays a deletion that would take more than Git can restore.
func (t *pruneTask) checkDataLoss(ctx context.Context) error {
	allowsDataLoss, m := plan.AllowsDataLoss(t.entry, t.live), t.memory
	holds, needsRecheck, err := t.pass.findLossHolds(ctx, t.pass.getPlanObject(object.Desired{ID: t.ID}), t.live, t.since, allowsDataLoss)
	if err != nil {
		return err
	}
	usage, err := t.checkUsage(ctx, allowsDataLoss)
	m.holds = t.entry.Removal.FilterUnapproved(slices.Concat(plan.FindKindHolds(t.live, allowsDataLoss), usage.holds, holds)...)
	if m.waiting = ""; !t.isDeferred() {
		m.waiting = usage.waitsFor
	}
	m.waitsForDependents = usage.waitsFor != ""
	if m.waiting != "" || len(m.holds) > 0 && (needsRecheck || len(usage.holds) > 0) {
		m.recheck()
	}
	return err
}
