package plan

import (
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// MassDeletionLimit is the size from which a deletion needs approval. It takes more
// than Objects, which must also be more than Percent of what was managed.
type MassDeletionLimit struct {
	Objects int `yaml:"objects" json:"Objects"`
	Percent int `yaml:"percent" json:"Percent"`
}

// PruneAssessment is what only the whole of a push can tell about a sync's departures.
type PruneAssessment struct {
	// Suspects are the syncs into which the push may have moved objects unseen.
	Suspects     []string
	MassDeletion bool
	// SourceChanged is whether the push is a change of the source's URL.
	SourceChanged bool
	// Rewound is whether the push goes back in history, and removes too much to be taken as a rollback.
	Rewound bool
	// RemovedCount is how many objects the push removes.
	RemovedCount int
	// PartlyRestored is whether the push brought back part of an earlier mass deletion.
	PartlyRestored bool
}

// Merge adds a later push to one that the sync has not got round to.
func (r PruneAssessment) Merge(later PruneAssessment) PruneAssessment {
	suspects := slices.Concat(r.Suspects, later.Suspects)
	slices.Sort(suspects)
	return PruneAssessment{
		Suspects: slices.Compact(suspects), MassDeletion: later.MassDeletion,
		SourceChanged: r.SourceChanged || later.SourceChanged, Rewound: r.Rewound || later.Rewound, PartlyRestored: r.PartlyRestored || later.PartlyRestored,
	}
}

// AssessPrune reviews the deletions of the syncs that one entry of the configuration gives.
func (l *OwnershipIndex) AssessPrune(syncs []string, push object.Digest, limit MassDeletionLimit) PruneAssessment {
	l.mu.Lock()
	defer l.mu.Unlock()
	var review PruneAssessment
	leaving, before := 0, 0
	for _, sync := range syncs {
		account := l.getSyncRecord(sync)
		for id, entry := range account.inventory.Entries {
			mark := entry.Removal
			switch {
			case l.owners[id] != sync:
			case !account.declared || l.isDeclared(id):
				review.PartlyRestored = review.PartlyRestored || account.declared && mark != nil && mark.MassDeletion
				if entry.AddedBy != push {
					before++
				}
			case mark == nil || !mark.Reviewed || mark.MassDeletion && !slices.Contains(mark.Approved, inventory.TooMany):
				leaving++
				before++
			}
		}
	}
	review.MassDeletion, review.RemovedCount = leaving > limit.Objects && 100*leaving > limit.Percent*before, leaving
	return review
}

// ApplyAssessment returns the mark of a removed object with the review's findings. review is nil until the whole push is rendered.
func ApplyAssessment(leaving inventory.Removal, review *PruneAssessment) inventory.Removal {
	switch {
	case review == nil:
	case !leaving.Reviewed:
		leaving.Reviewed, leaving.Suspects, leaving.MassDeletion, leaving.SourceChanged = true, review.Suspects, review.MassDeletion, review.SourceChanged
		leaving.Rewound = review.Rewound
	case len(leaving.Held) > 0:
		// A later push may move the object on, into another sync that is in trouble.
		leaving.Suspects = PruneAssessment{Suspects: leaving.Suspects}.Merge(*review).Suspects
		leaving.MassDeletion = leaving.MassDeletion && (review.MassDeletion || !review.PartlyRestored)
	}
	return leaving
}

// ComputeHoldToken stands for exactly one set of held deletions and writes, and their reasons.
// An object that comes back and leaves again gives another token. extra covers a hold on applying.
func ComputeHoldToken(key object.Key, held []*inventory.Entry, extra object.Digest) object.Digest {
	if len(held) == 0 && extra == "" {
		return ""
	}
	parts := [][]byte{[]byte(extra)}
	for _, entry := range held {
		parts = append(parts, []byte(entry.String()), []byte(entry.UID), []byte(entry.GetApproval().Since.Format(time.RFC3339Nano)))
		for _, hold := range entry.GetHolds() {
			parts = append(parts, []byte(hold.Reason))
		}
	}
	return key.Sum(parts...)
}
