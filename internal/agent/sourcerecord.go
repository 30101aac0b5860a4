package agent

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

func (a *agent) countInventories(src *sourceState) int {
	count := 0
	for _, s := range a.syncs {
		if s.inventory.Source == src.Name {
			count++
		}
	}
	return count
}

// saveRevisions stores the revision of each source whose syncs are all through with it, or why it cannot be polled.
func (a *agent) saveRevisions(ctx context.Context) {
	const retry = 5 * time.Second
	for _, src := range a.sources {
		if src.saving || time.Now().Before(src.saveAfter) {
			continue
		}
		record := a.buildSourceRecord(src)
		if record == src.stored {
			continue
		}
		src.saving = true
		a.runAsync(func() func() {
			stored, err := a.store.SaveSource(ctx, src.Name, record)
			return func() {
				src.saving = false
				if err != nil {
					src.saveAfter = time.Now().Add(retry)
					a.warn(ctx, "cannot store the revision; trying again", err)
				} else {
					src.stored = stored
				}
			}
		})
	}
}

// restoreSourceRecord takes up what the source's record has beside its revision. isNewKey is whether the digest key was lost.
func (a *agent) restoreSourceRecord(src *sourceState, isNewKey bool) {
	src.lostJobs, src.hasJobRecords = a.findLostJobs(src.stored, isNewKey)
	// A record that cannot be decoded only disables the check for one push.
	_ = json.Unmarshal([]byte(src.stored.Commits), &src.commits)
	for kind := range strings.FieldsSeq(src.stored.KeptKinds) {
		a.env.Ownership.AddKeptKind(schema.ParseGroupKind(kind))
	}
	for name := range strings.FieldsSeq(src.stored.RewoundSyncs) {
		if s := a.syncs[name]; s != nil {
			s.hasUnrenderedRewind = true
		}
	}
}

// buildSourceRecord returns what the source's record should hold now.
func (a *agent) buildSourceRecord(src *sourceState) inventory.Source {
	record := src.stored
	settled := src.settledFor(nil) && a.quiet(src)
	if settled {
		a.metrics.SetSourceSettled(src.Name, true)
		record.Error = a.unstored(src)
	}
	if settled && record.Error == "" {
		record.Revision, record.Inventories = src.revision, a.countInventories(src)
		record.Commits, record.Jobs = string(object.Encode(src.commits)), a.encodeJobs(src)
		record.RewoundSyncs = strings.Join(a.namesOf(func(s *syncState) bool { return s.source == src && s.hasUnrenderedRewind }), " ")
		if len(a.namesOf(func(s *syncState) bool { return s.source == src && s.isUpgraded })) == 0 {
			record.Renderer, src.upgrade = getRendererID(), nil
		}
		// A sync that does not render has yet to show what a new repository lacks.
		if !src.switched() || len(a.namesOf(func(s *syncState) bool { return s.source == src && s.broken() })) == 0 {
			record.Origin = src.origin
		}
	}
	var keptKinds []string
	for _, kind := range a.env.Ownership.ListKeptKinds() {
		keptKinds = append(keptKinds, kind.String())
	}
	if slices.Sort(keptKinds); settled || record.Revision != "" {
		record.KeptKinds = strings.Join(keptKinds, " ")
	}
	if src.err != nil {
		record.Error = src.err.Error()
	}
	if src.polled && (settled || src.err != nil) {
		record.Fetched = src.answered
	}
	if a.orphans.isSweepRequested {
		// The shortfall must outlive a crash before the search.
		record.Inventories = max(record.Inventories, src.stored.Inventories)
	}
	return record
}

// unstored says why an inventory is out of date, if one is. Nothing else could tell a command.
func (a *agent) unstored(src *sourceState) string {
	names := a.namesOf(func(s *syncState) bool { return s.source == src && s.unstored != "" })
	if len(names) == 0 {
		return ""
	}
	return "the sync " + names[0] + " cannot go on: " + a.syncs[names[0]].unstored
}

func (a *agent) quiet(src *sourceState) bool {
	for _, s := range a.syncs {
		if s.source == src && (s.busy || s.queued) {
			return false
		}
	}
	return true
}
