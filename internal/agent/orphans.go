package agent

import (
	"context"
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// orphanScan finds the objects that the agent made but no inventory or render knows.
type orphanScan struct {
	// isRequested asks for a look at the watched kinds; isSweepRequested, at all kinds.
	isRequested, isSweepRequested bool
	sweepAfter                    time.Time
}

// scanOrphans runs while the agent is idle, and so knows all that Git declares.
func (a *agent) scanOrphans(ctx context.Context) {
	for _, src := range a.sources {
		if src.revision == "" || a.preview != nil && a.preview.dryRun.Focus != nil {
			return
		}
	}
	if a.orphans.isSweepRequested && time.Now().After(a.orphans.sweepAfter) {
		a.runAsync(func() func() {
			err := a.sweep(ctx)
			return func() {
				a.orphans = orphanScan{isRequested: true}
				if err != nil {
					a.orphans.isSweepRequested, a.orphans.sweepAfter = true, time.Now().Add(heartbeatInterval)
					a.warn(ctx, "cannot search for objects of a lost inventory; trying again", err)
				}
			}
		})
		return
	}
	if !a.orphans.isRequested {
		return
	}
	a.orphans.isRequested = false
	for _, view := range a.views {
		for _, live := range view.Cache.Select(func(live object.Live) bool { return live.IsManagedBy(a.Config.Name) && !live.Terminating }) {
			if !a.env.Ownership.Contains(live.ID) && !a.env.DryRun.Dropped(live.ID) {
				a.handOver(live)
			}
		}
	}
}

func (a *agent) handOver(orphan object.Live) {
	name := orphan.Sync
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = "strays"
	}
	s := a.syncs[name]
	if s == nil {
		s = a.syncNamed(name)
		a.keepOrphans(s)
	}
	// A sync that does not render may well declare the object.
	if !s.dormant && !s.broken() && s.render != nil {
		s.next.orphans = append(s.next.orphans, orphan)
		a.wake(s)
	}
}

// keepOrphans makes a sync the home of orphans whose own sync is gone.
func (a *agent) keepOrphans(s *syncState) {
	s.ended = true
	a.declare(s, desiredState{render: &inventory.Render{}})
	a.wake(s)
}

// sweep starts a watch for each kind that has an object with the agent's
// label. A lost inventory may have held kinds that no render has.
func (a *agent) sweep(ctx context.Context) error {
	resources, _ := a.own.Client.Mapper.ListStoredResources()
	for _, resource := range resources {
		for view, scope := range a.hidingPlaces(resource) {
			found := false
			query := cluster.Query{Namespace: scope, Labels: view.Cache.GetSelector(), MetadataOnly: true}
			_, err := view.Client.List(ctx, resource, query, func(item []byte) bool {
				live, _ := object.ReadLive(resource.GroupKind(), item, a.env.Key)
				found = live.Applied && !a.env.Ownership.Contains(live.ID)
				return !found
			})
			if found {
				err = view.Cache.Watch(ctx, resource, scope)
			}
			// The agent cannot have applied a kind that it may not list.
			if err != nil && cluster.IsTransient(err) {
				return err
			}
			if err == nil && scope == "" {
				break
			}
		}
	}
	return nil
}

// hidingPlaces yields where to look for a kind, and as whom. The agent may have
// no rights but to impersonate, so each ServiceAccount looks in its sync's namespace.
func (a *agent) hidingPlaces(resource cluster.Resource) iter.Seq2[cluster.View, string] {
	return func(yield func(cluster.View, string) bool) {
		for _, scope := range a.own.Client.ListScopes() {
			if (resource.Namespaced || scope == "") && !yield(a.own, scope) {
				return
			}
		}
		for _, entry := range a.Config.Syncs {
			if entry.ServiceAccount != "" && resource.Namespaced && !yield(a.views[entry.GetServiceAccount()], entry.Namespace) {
				return
			}
		}
	}
}
