package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// FindLostKustomization returns the hold for a directory that was built with kustomize and
// would now be read as plain manifests, patches and all.
func FindLostKustomization(last inventory.Render, plain []string) inventory.Hold {
	for _, dir := range last.Kustomizations {
		if slices.Contains(plain, dir) {
			return inventory.LostKustomization.WithCause(dir)
		}
	}
	return inventory.Hold{}
}

// PruneGuards is what, in the present state of the syncs, speaks against deleting anything.
type PruneGuards struct {
	// Render is why the sync's own render cannot be trusted.
	Render inventory.Hold
	// EmptyFiles are the render's empty inputs.
	EmptyFiles []string
	// Unapplied names an object whose change has not reached the cluster.
	Unapplied string
	// UnavailableSource names another source whose last poll failed.
	UnavailableSource string
	Siblings          []Sibling
}

// Sibling is another sync into which an object may have moved without arriving.
type Sibling struct {
	Sync string
	// Broken is whether it does not render. MayBeSuccessor is whether it has an unapplied change that may rename this sync's objects.
	Broken, MayBeSuccessor bool
	// Names are those that the files of a broken sync mention.
	Names map[string]bool
	// ChangedBy stands for the last push that changed its inputs.
	ChangedBy  object.Digest
	EmptyFiles []string
	Creates    PendingCreates
}

// PendingCreates are the objects that a sync declares and has not created. The zero value has none.
type PendingCreates struct {
	Count int
	// FirstFailed is one whose creation failed.
	FirstFailed object.ID
	// failedByPush holds the pushes that added those.
	failedByPush map[object.Digest]bool
	// byKind and byName hold one object for each kind, and for each identity less its namespace.
	byKind map[schema.GroupKind]object.ID
	byName map[object.ID]object.ID
}

// CreateState says why an object has not been created.
type CreateState int

// The states.
const (
	CreateFailed CreateState = iota
	// CreateWaiting waits for a wave, a dependency or the end of a suspension.
	CreateWaiting
	// CreateObserved belongs to a sync that never writes.
	CreateObserved
)

// Add records the object id, which the push addedBy brought.
func (c *PendingCreates) Add(id object.ID, addedBy object.Digest, state CreateState) {
	if c.Count++; c.Count == 1 {
		c.failedByPush, c.byKind, c.byName = map[object.Digest]bool{}, map[schema.GroupKind]object.ID{}, map[object.ID]object.ID{}
	}
	if state == CreateFailed {
		c.FirstFailed, c.failedByPush[addedBy] = cmp.Or(c.FirstFailed, id), true
	}
	// A generator makes a new name at each change of content, which is no move.
	if id.GetUnhashedName() != id.Name {
		return
	}
	if state != CreateObserved {
		c.byKind[id.GroupKind()] = cmp.Or(c.byKind[id.GroupKind()], id)
	}
	c.byName[withoutNamespace(id)] = cmp.Or(c.byName[withoutNamespace(id)], id)
}

func withoutNamespace(id object.ID) object.ID {
	id.Namespace = ""
	return id
}

// findHold returns the hold that the sibling's state puts on a removed object. isSuspect is whether the push
// that removed the object also changed the sibling.
func (s Sibling) findHold(entry *inventory.Entry) (hold inventory.Hold, isSuspect bool) {
	leaving := entry.Removal
	isSuspect = slices.Contains(leaving.Suspects, s.Sync) || leaving.Push != "" && (s.ChangedBy == leaving.Push || s.Creates.failedByPush[leaving.Push])
	successor := s.Creates.byName[withoutNamespace(entry.ID)]
	if isSuspect && entry.GetUnhashedName() == entry.Name {
		successor = cmp.Or(successor, s.Creates.byKind[entry.GroupKind()])
	}
	if isSuspect || leaving.AfterFailure {
		successor = cmp.Or(successor, s.Creates.FirstFailed)
	}
	emptyIndex := slices.IndexFunc(s.EmptyFiles, func(file string) bool { return haveSameStem(file, entry.File) })
	switch isMentioned := isSuspect || s.Names[entry.Name]; {
	case s.Broken && isMentioned:
		hold = inventory.SiblingBroken.WithCause(s.Sync)
	case successor.Name != "":
		hold = inventory.ChangeUnapplied.WithCause(successor.String() + " in the sync " + s.Sync)
	case s.MayBeSuccessor && isMentioned:
		hold = inventory.ChangeUnapplied.WithCause("in the sync " + s.Sync)
	case isSuspect && emptyIndex >= 0:
		hold = inventory.InputEmptied.WithCause(s.EmptyFiles[emptyIndex])
	}
	return hold, isSuspect
}

// ListHolds returns all the reasons why an object that has left Git may not go yet, whatever it is. An approval
// covers only the reasons that it showed. unheard are those of its PruneCandidate. suspects replaces the entry's:
// a sibling stays one when later pushes change it again.
func (d PruneGuards) ListHolds(entry *inventory.Entry, unheard []string) (holds inventory.Holds, suspects []string) {
	leaving := entry.Removal
	add := func(applies bool, hold inventory.Hold) {
		if applies && !slices.ContainsFunc(holds, func(other inventory.Hold) bool { return other.Reason == hold.Reason }) {
			holds = append(holds, hold)
		}
	}
	add(true, d.Render)
	add(leaving.Orphan, inventory.Hold{Reason: inventory.Orphan})
	add(leaving.RenderChanged, inventory.Hold{Reason: inventory.RenderShrank})
	add(leaving.MassDeletion, inventory.Hold{Reason: inventory.TooMany})
	add(leaving.SourceChanged, inventory.Hold{Reason: inventory.SourceSwitched})
	add(leaving.Rewound, inventory.Hold{Reason: inventory.SourceRewound})
	add(entry.Unpruned, inventory.Hold{Reason: inventory.PruneWasDisabled})
	stillEmpty := slices.DeleteFunc(slices.Clone(leaving.EmptiedFiles), func(file string) bool { return !slices.Contains(d.EmptyFiles, file) })
	add(len(stillEmpty) > 0, inventory.InputEmptied.WithCause(joinNames(stillEmpty)))
	add(d.UnavailableSource != "", inventory.SourceUnavailable.WithCause(d.UnavailableSource))
	add(len(unheard) > 0, inventory.SiblingBroken.WithCause(cmp.Or(unheard...)))
	add(d.Unapplied != "" && d.Render.Reason == "", inventory.ChangeUnapplied.WithCause(d.Unapplied))
	suspects = leaving.Suspects
	for _, sibling := range d.Siblings {
		hold, isSuspect := sibling.findHold(entry)
		before := len(holds)
		add(hold.Reason != "" && (hold.Reason != inventory.ChangeUnapplied || d.Render.Reason == ""), hold)
		if (len(holds) > before || sibling.Creates.FirstFailed.Name != "") && isSuspect && !slices.Contains(suspects, sibling.Sync) {
			suspects = append(slices.Clip(suspects), sibling.Sync)
		}
	}
	return leaving.FilterUnapproved(holds...), suspects
}
