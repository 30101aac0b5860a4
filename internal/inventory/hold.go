package inventory

import (
	"slices"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/object"
)

// Approval is the state of one action that may need approval.
type Approval struct {
	Since time.Time `json:"since"`
	// Held is all that the action waits for approval for now.
	Held Holds `json:"held,omitempty"`
	// Approved are the reasons that someone has seen and accepted. Any other still holds.
	Approved []HoldReason `json:"approved,omitempty"`
}

// FilterUnapproved returns those of the holds that are in force.
func (a Approval) FilterUnapproved(holds ...Hold) Holds {
	var left Holds
	for _, hold := range holds {
		if hold.Reason != "" && !slices.Contains(a.Approved, hold.Reason) {
			left = append(left, hold)
		}
	}
	return left
}

// Grant approves every present hold.
func (a *Approval) Grant() {
	for _, hold := range a.Held {
		a.Approved = append(slices.Clip(a.Approved), hold.Reason)
	}
	a.Held = nil
}

// Removal is what was known when an object left Git. Much of it cannot be
// worked out again after a restart.
type Removal struct {
	Approval
	// Push stands for the push that removed the object.
	Push object.Digest `json:"push,omitempty"`
	// AfterFailure is whether the sync had failed before, so that an earlier push may have removed the object.
	AfterFailure bool `json:"afterFailure,omitempty"`
	// Reviewed is whether the rest of the push has been looked at.
	Reviewed bool `json:"reviewed,omitempty"`
	// Suspects are the syncs into which a push may have moved the object.
	Suspects     []string `json:"suspects,omitempty"`
	MassDeletion bool     `json:"mass,omitempty"`
	// RenderChanged is whether the object's inputs are unchanged, and only the renderer dropped it.
	RenderChanged bool `json:"shrunk,omitempty"`
	SourceChanged bool `json:"switched,omitempty"`
	Rewound       bool `json:"rewound,omitempty"`
	Orphan        bool `json:"stray,omitempty"`
	// EmptiedFiles are the inputs whose loss of content may have removed the object.
	EmptiedFiles []string `json:"emptiedFiles,omitempty"`
}

// HeldWrite is a replacement, a scale-down or a Job's creation that needs approval.
type HeldWrite struct {
	Approval
	// Desired is the digest of Git's object. An approval covers no other.
	Desired object.Digest `json:"desired"`
}

// HoldReason says why a deletion or a write waits for approval. The values are stored.
type HoldReason string

// The reasons.
const (
	ChangeUnapplied   HoldReason = "ChangeUnapplied"
	SiblingBroken     HoldReason = "SiblingBroken"
	RendersNothing    HoldReason = "RendersNothing"
	PathMissing       HoldReason = "PathMissing"
	LostKustomization HoldReason = "LostKustomization"
	TooMany           HoldReason = "TooMany"
	SourceSwitched    HoldReason = "SourceSwitched"
	RenderShrank      HoldReason = "RenderShrank"
	Orphan            HoldReason = "Stray"
	HoldsData         HoldReason = "HoldsData"
	NamespaceInUse    HoldReason = "NamespaceInUse"
	KindInUse         HoldReason = "KindInUse"
	ContentsUnknown   HoldReason = "ContentsUnknown"

	InputEmptied         HoldReason = "InputEmptied"
	SourceRewound        HoldReason = "SourceRewound"
	SourceUnavailable    HoldReason = "SourceUnavailable"
	PruneWasDisabled     HoldReason = "PruneWasDisabled"
	ConfirmationRequired HoldReason = "ConfirmationRequired"
	DataNotInGit         HoldReason = "DataNotInGit"
	CascadesToData       HoldReason = "CascadesToData"
	CascadesToKept       HoldReason = "CascadesToKept"
	DependentsUnknown    HoldReason = "DependentsUnknown"
	JobMayHaveRun        HoldReason = "JobMayHaveRun"
)

var holdTexts = map[HoldReason]string{
	ChangeUnapplied:   "a change in Git is still unapplied, and may be the object's new name",
	SiblingBroken:     "the object may have moved to a sync that does not render",
	RendersNothing:    "the path renders nothing",
	PathMissing:       "the configured path is missing",
	LostKustomization: "a directory lost its kustomization file, so applying is held too",
	TooMany:           "one push removed most of what this syncs entry managed",
	SourceSwitched:    "the source has a new URL, and that repository lacks the object",
	RenderShrank:      "the same files now render fewer objects, or other ones",
	Orphan:            "the object has this agent's label, but no inventory or render knows it",
	HoldsData:         "a volume or its claim may hold data",
	NamespaceInUse:    "the namespace holds objects that are not being pruned",
	KindInUse:         "the CRD still has instances",
	ContentsUnknown:   "what it holds cannot be listed",

	InputEmptied:         "an input file is now empty; restore it, or delete it",
	SourceRewound:        "the source went back to an older commit",
	SourceUnavailable:    "the object may have moved to a source that cannot be polled",
	PruneWasDisabled:     "the object was removed from Git while the sync did not prune",
	ConfirmationRequired: "its Argo CD sync options require confirmation",
	DataNotInGit:         "it has data that Git cannot restore",
	CascadesToData:       "Kubernetes would delete dependents that may hold data",
	CascadesToKept:       "Kubernetes would delete dependents that must not be pruned",
	DependentsUnknown:    "its dependents cannot be listed; grant list on their kind",
	JobMayHaveRun:        "the inventory was lost, and the Job may already have run",
}

// Hold is a reason, and the name of what causes it. The zero value is none.
type Hold struct {
	Reason HoldReason `json:"reason"`
	Cause  string     `json:"cause,omitempty"`
}

// WithCause returns the hold with the given cause.
func (r HoldReason) WithCause(cause string) Hold { return Hold{Reason: r, Cause: cause} }

// String words the hold for a person.
func (h Hold) String() string {
	if h.Cause == "" {
		return holdTexts[h.Reason]
	}
	return holdTexts[h.Reason] + " (" + h.Cause + ")"
}

// Holds are all the holds on one deletion.
type Holds []Hold

// String words the holds for a person.
func (h Holds) String() string {
	texts := make([]string, len(h))
	for i, hold := range h {
		texts[i] = hold.String()
	}
	return strings.Join(texts, ", and ")
}

// IsDeletionHeld reports whether the object's deletion waits for approval.
func (e *Entry) IsDeletionHeld() bool { return e.Removal != nil && len(e.Removal.Held) > 0 }

// GetApproval returns the approval state of the object's deletion or write, or nil if it has none.
func (e *Entry) GetApproval() *Approval {
	switch {
	case e.Removal != nil:
		return &e.Removal.Approval
	case e.HeldWrite != nil:
		return &e.HeldWrite.Approval
	}
	return nil
}

// GetHolds returns the holds on the object's deletion or write.
func (e *Entry) GetHolds() Holds {
	if approval := e.GetApproval(); approval != nil {
		return approval.Held
	}
	return nil
}
