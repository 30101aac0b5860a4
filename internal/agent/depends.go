package agent

import (
	"fmt"
	"slices"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// dependencies says what an entry's syncs wait for before they apply Git's changes. It is zero if nothing.
func (a *agent) dependencies(entry *settings.Sync) sync.Wait {
	for _, i := range entry.DependencyIndexes {
		needed := &a.Config.Syncs[i]
		src, first := a.sources[needed.Source], ""
		var wait sync.Wait
		for _, s := range src.syncs {
			if s.entry != needed {
				continue
			}
			// The same one must be named each time, or each pass would be a write.
			if own := s.readiness(); own.For != "" && (wait.For == "" || own.Terminal && !wait.Terminal || own.Terminal == wait.Terminal && s.name < first) {
				wait, first = own, s.name
			}
		}
		if wait.For != "" {
			return wait
		}
		if len(src.syncs) == 0 {
			return sync.Wait{For: "the source " + src.Name, Terminal: src.err != nil}
		}
		if wait := a.dependencies(needed); wait.For != "" {
			return wait
		}
	}
	return sync.Wait{}
}

// needed reports whether another entry depends on this one.
func (a *agent) needed(entry *settings.Sync) bool {
	return slices.ContainsFunc(a.Config.Syncs, func(other settings.Sync) bool {
		return slices.ContainsFunc(other.DependencyIndexes, func(i int) bool { return &a.Config.Syncs[i] == entry })
	})
}

// readiness is zero once a sync has applied its source's present revision, and is healthy.
func (s *syncState) readiness() sync.Wait {
	status := s.inventory.Status
	wait := func(how string, hopeless bool) sync.Wait {
		return sync.Wait{For: fmt.Sprintf("the sync %s, which is %s", s.name, how), Terminal: hopeless}
	}
	switch {
	case s.rendering || s.applyPending || s.applying || !s.passed:
		return wait("being applied", false)
	case s.renderErr != nil || status.State == inventory.Failed || status.State == inventory.Conflict:
		return wait(string(status.State), !s.hopeful)
	case status.Pending > 0 || s.unapplied && status.State != inventory.Observing && status.State != inventory.Suspended:
		return wait("not applied yet", !s.hopeful && !s.lacking)
	case status.Health != object.Healthy:
		return wait(string(status.Health), status.Health == object.Degraded)
	}
	return sync.Wait{}
}

// wakeDependents wakes the syncs whose wait has ended, or has another reason by now.
func (a *agent) wakeDependents() {
	waits := map[*settings.Sync]sync.Wait{}
	for s := range a.waiters {
		if s.waited.For == "" || s.busy {
			continue
		}
		if _, known := waits[s.entry]; !known {
			waits[s.entry] = a.dependencies(s.entry)
		}
		if now := waits[s.entry]; now.For == "" || now.Terminal != s.waited.Terminal {
			a.wake(s)
		} else if now != s.waited {
			a.wakeSoon(s)
		}
	}
}
