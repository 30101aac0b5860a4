package agent

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// openViews gives the agent and each ServiceAccount their own client and
// watches, so that nothing that one has read can reach a sync of another.
func (a *agent) openViews(ctx context.Context, client *cluster.Client) error {
	open := func(client *cluster.Client) cluster.View {
		watches := cluster.NewWatches(ctx, client, a.Log)
		a.watches = append(a.watches, watches)
		return cluster.View{
			Client: client, Cache: cluster.NewCache(watches, a.env.Key, a.posting(a.objectChanged), a.posting(a.healthChanged)),
			Dependents: cluster.NewDependents(client, a.own.Dependents, a.env.ClassifyDependent),
			Values:     cluster.NewValues(watches, func() { a.post(func() { a.pollNow(slices.Collect(maps.Keys(a.sources))) }) }),
		}
	}
	a.own = open(client)
	a.env.Autoscalers = cluster.NewAutoscalers(a.watches[0], a.posting(a.reconsider))
	a.views = map[types.NamespacedName]cluster.View{{}: a.own}
	for _, entry := range a.Config.Syncs {
		if _, known := a.views[entry.GetServiceAccount()]; known || entry.ServiceAccount == "" {
			continue
		}
		other, err := client.Impersonate(entry.GetServiceAccount())
		if err != nil {
			return err
		}
		a.views[entry.GetServiceAccount()] = open(other)
	}
	return nil
}

// posting returns a function that has the loop hear of an object.
func (a *agent) posting(hear func(object.ID)) func(object.ID) {
	return func(id object.ID) { a.post(func() { hear(id) }) }
}

func (s *syncState) impersonates() bool { return s.entry != nil && s.entry.ServiceAccount != "" }

func (a *agent) viewOf(s *syncState) cluster.View {
	return a.viewFor(s.entry)
}

func (a *agent) viewFor(entry *settings.Sync) cluster.View {
	if entry != nil && entry.ServiceAccount != "" {
		return a.views[entry.GetServiceAccount()]
	}
	return a.own
}

// vetted returns the objects that a sync may lay claim to, and keeps the rest
// aside. What its inventory has always counts, or losing a right would prune it.
func (s *syncState) vetted() (vetted []object.Desired) {
	s.unvetted = nil
	if !s.impersonates() {
		return s.objects
	}
	for _, d := range s.objects {
		if s.cleared[sync.GetAccessScope(d.ID)] || s.inventory.Entries[d.ID] != nil {
			vetted = append(vetted, d)
		} else {
			s.unvetted = append(s.unvetted, d)
		}
	}
	return vetted
}

// admit declares the objects on grounds that a pass has cleared. Pruning waits until they have been tried.
func (a *agent) admit(s *syncState, grounds []sync.AccessScope) {
	for _, ground := range grounds {
		s.cleared[ground] = true
	}
	a.declare(s, s.desiredState)
	a.freshen(s)
}

// mentions returns the names of the objects that a sync may want although the ledger does not say so.
func (s *syncState) mentions() map[string]bool {
	names := make(map[string]bool, len(s.names)+len(s.unvetted))
	maps.Copy(names, s.names)
	for _, d := range s.unvetted {
		names[d.ID.Name] = true
	}
	return names
}
