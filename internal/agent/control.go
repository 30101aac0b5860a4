package agent

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// readControl reads the control ConfigMap, one request at a time so that an old answer never wins.
func (w stateWatch) readControl() {
	const retry = time.Second
	w.controlReads++
	if w.controlReads > 1 {
		return
	}
	w.runAsync(func() func() {
		control, err := w.store.GetControl(w.ctx)
		return func() {
			again := w.controlReads > 1
			w.controlReads = 0
			if err != nil {
				time.AfterFunc(retry, func() { w.post(w.readControl) })
				return
			}
			w.applyControlRequests(control)
			if again {
				w.readControl()
			}
		}
	})
}

// applyControlRequests puts what commands have asked for in force, and wakes whatever that concerns.
func (a *agent) applyControlRequests(control inventory.Control) {
	before := a.control
	a.control = control.WithoutExpired(time.Now())
	for name, src := range a.sources {
		if number := control.Fetches[name]; src.requested.Swap(number) != number {
			ring(src.pollTrigger)
		}
	}
	for name, hold := range control.Approvals {
		if s := a.syncs[name]; s != nil && (s.busy || s.inventory.Status.Hold == hold) {
			a.wake(s)
		}
	}
	for id, drift := range control.Reclaims {
		if !reflect.DeepEqual(drift, before.Reclaims[id]) {
			a.reconsider(id)
		}
	}
	for _, s := range a.syncs {
		old, now := a.suspensionsOf(s, before), a.suspensionsOf(s, a.control)
		if !slices.Equal(old, now) || !slices.Equal(before.Suspensions, a.control.Suspensions) && s.shares() {
			s.next.newRules = true
			a.wake(s)
			if s.busy && len(now) >= len(old) {
				s.interrupt()
			}
		}
	}
	a.awaitResumption()
}

// shares reports whether another sync declares one of this one's objects too.
func (s *syncState) shares() bool {
	for _, entry := range s.inventory.Entries {
		if len(entry.SharedWith) > 0 {
			return true
		}
	}
	return false
}

// stranded reports whether a sync that has nothing to go by, as its source is
// down, should make a pass only to say that it has seen a suspension.
func (s *syncState) stranded(allTried bool) bool {
	return allTried && s.source == nil && s.next.newRules
}

// suspendedSyncs returns those that are suspended by name.
func (a *agent) suspendedSyncs() (names []string) {
	for _, suspension := range a.control.Suspensions {
		if suspension.Sync != "" {
			names = append(names, suspension.Sync)
		}
	}
	return names
}

func (a *agent) suspended(name string) bool { return slices.Contains(a.suspendedSyncs(), name) }

func (a *agent) awaitResumption() {
	if a.resumption != nil {
		a.resumption.Stop()
	}
	var first time.Time
	for _, suspension := range a.control.Suspensions {
		if !suspension.Until.IsZero() && (first.IsZero() || suspension.Until.Before(first)) {
			first = suspension.Until
		}
	}
	if !first.IsZero() {
		a.resumption = time.AfterFunc(time.Until(first), func() { a.post(func() { a.applyControlRequests(a.control) }) })
	}
}

func (a *agent) suspensionsOf(s *syncState, control inventory.Control) []inventory.Suspension {
	return slices.DeleteFunc(slices.Clone(control.Suspensions), func(suspension inventory.Suspension) bool {
		if suspension.Object != (object.ID{}) {
			return a.env.Ownership.GetOwner(suspension.Object) != s.name
		}
		return suspension.Sync != "" && suspension.Sync != s.name
	})
}

// publish stores the configuration in force for commands to read, if it is not stored yet.
func (a *agent) publish(ctx context.Context) {
	if a.published == a.toPublish || a.publishing || time.Now().Before(a.publishAfter) {
		return
	}
	config, exists := a.toPublish, a.published != ""
	a.publishing = true
	a.runAsync(func() func() {
		err := a.store.PublishConfig(ctx, config, exists)
		return func() {
			if a.publishing = false; err == nil {
				a.published = config
				return
			}
			a.publishAfter = time.Now().Add(heartbeatInterval)
			a.warn(ctx, "commands cannot see the configuration; trying again", err)
		}
	})
}
