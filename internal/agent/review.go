package agent

import (
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/plan"
	"github.com/trueup-dev/trueup/internal/settings"
	"github.com/trueup-dev/trueup/internal/sync"
)

// review weighs a push's deletions, now that all of it is rendered.
func (a *agent) review(src *sourceState) {
	if src.revision == "" {
		return
	}
	broken := a.namesOf(func(s *syncState) bool { return s.source == src && s.inputsChanged && s.broken() })
	// A directory that has left its glob may only have been renamed.
	successors := a.namesOf(func(s *syncState) bool { return s.source == src && s.inputsChanged && (s.born || s.broken()) })
	byEntry := map[*settings.Sync][]string{}
	for _, s := range a.syncs {
		if s.source == src && *s.entry.Prune {
			byEntry[s.entry] = append(byEntry[s.entry], s.name)
		}
	}
	reviews := map[*settings.Sync]plan.PruneAssessment{}
	src.removedCount = 0
	for entry, names := range byEntry {
		reviews[entry] = a.env.Ownership.AssessPrune(names, src.push, a.Config.MassDeletion)
		src.removedCount += reviews[entry].RemovedCount
	}
	for entry, names := range byEntry {
		review := reviews[entry]
		for _, name := range names {
			s := a.syncs[name]
			review.SourceChanged, review.Rewound = src.switched(), a.isLargeRewind(s)
			s.hasUnrenderedRewind = (s.hasUnrenderedRewind || src.isRewound) && s.renderErr != nil
			review.Suspects = broken
			if s.ended {
				review.Suspects = successors
			}
			held := s.inventory.Status.Hold != ""
			if s.applyPending || s.busy || s.awaitsSettling || held {
				s.next.addReview(review)
			}
			// The reason for a hold may lie in another sync, and have ended.
			s.awaitsSettling = s.awaitsSettling || held
		}
	}
	a.orphans.isRequested = true
	a.settle(src)
}

// isLargeRewind reports whether the sync's removals are part of a rewind that removes more than a rollback may.
func (a *agent) isLargeRewind(s *syncState) bool {
	return (s.source.isRewound || s.hasUnrenderedRewind) && s.source.removedCount > a.Config.MassDeletion.Objects
}

func (a *agent) namesOf(test func(*syncState) bool) []string {
	var names []string
	for _, s := range a.syncs {
		if test(s) {
			names = append(names, s.name)
		}
	}
	slices.Sort(names)
	return names
}

// lateReview is for an object that leaves Git through another sync, which had shared it.
func (a *agent) lateReview(s *syncState, job sync.Request) *plan.PruneAssessment {
	unreviewed := slices.ContainsFunc(job.Assignment.PruneCandidates, func(d plan.PruneCandidate) bool {
		entry := s.inventory.Entries[d.ID]
		return entry != nil && (entry.Removal == nil || !entry.Removal.Reviewed)
	})
	if !unreviewed {
		return nil
	}
	review := a.env.Ownership.AssessPrune([]string{s.name}, job.Push, a.Config.MassDeletion)
	review.Suspects = a.namesOf((*syncState).broken)
	if s.source != nil {
		review.SourceChanged, review.Rewound = s.source.switched(), a.isLargeRewind(s)
	}
	return &review
}

func (p *pending) addReview(review plan.PruneAssessment) {
	if p.review != nil {
		review = p.review.Merge(review)
	}
	p.review = &review
}

// mayHaveLostKustomization reports whether a new directory of plain manifests
// looks like one that was built and has ended: a rename may have dropped the file.
func (a *agent) mayHaveLostKustomization(s *syncState) bool {
	if !s.born || s.inventory.Render.Revision != "" || !slices.Contains(s.plain, s.dir) {
		return false
	}
	return len(a.namesOf(func(other *syncState) bool {
		return other.ended && slices.Contains(other.inventory.Render.Kustomizations, other.dir) && s.resembles(other)
	})) > 0
}

// resembles reports whether a sync declares an object that an ended one has,
// in any namespace and under any prefix or suffix.
func (s *syncState) resembles(ended *syncState) bool {
	const sample = 200
	for id := range ended.inventory.Entries {
		if slices.ContainsFunc(s.objects[:min(len(s.objects), sample)], func(d object.Desired) bool {
			return d.ID.Kind == id.Kind && (strings.Contains(id.Name, d.ID.Name) || strings.Contains(d.ID.Name, id.Name))
		}) {
			return true
		}
	}
	return false
}
