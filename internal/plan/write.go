package plan

import (
	"maps"
	"slices"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

var lastApplied = field.NewPath("metadata", "annotations", object.LastAppliedAnnotation)

// planWrite turns the findings into a body to apply and the handover that it needs.
func (d *decision) planWrite() error {
	if d.Blocked || d.StoreFirst {
		return nil
	}
	handover := d.planOwnershipTransfer()
	d.expected = drift.Baseline{}
	for _, f := range d.Findings {
		if f.isPreserved() && f.GitDigest != object.Absent {
			prior, _ := d.findPriorDrift(f.Path)
			maps.Copy(d.expected, d.tree.BuildExpectedBaseline(f.Path, d.gitChanged(d.Live) && prior.Git != f.GitDigest))
		}
	}
	overwrites := slices.ContainsFunc(d.Findings, func(f Finding) bool { return !f.isPreserved() })
	unrecorded := !d.IsWritten() || len(d.Entry.Fields) == 0 || d.Entry.UID != d.Live.UID
	if !overwrites && !unrecorded && !d.gitChanged(d.Live) && len(d.comparison.Dropped) == 0 {
		return nil
	}

	body, err := d.BuildContent()
	if err != nil {
		return err
	}
	// Someone else owns a kept value, or nobody does, so leaving it out leaves it be.
	for _, path := range handover.Keep {
		field.Remove(body, path)
	}
	if d.adopting {
		d.Adoption = d.buildAdoption()
	}
	d.UndeclaredSiblings, d.CollectionsToClear = d.listUndeclaredSiblings(), d.listCollectionsToClear(&handover)
	d.Body, d.Removes, d.ManagedFields = body, handover.Remove, d.tree.TransferOwnership(handover)
	return nil
}

// listUndeclaredSiblings are guesses, so they never take what a rule says to keep, except
// to put back a field that it has displaced.
func (d *decision) listUndeclaredSiblings() []field.Path {
	var paths []field.Path
	for _, f := range d.Findings {
		if f.Type == drift.Removed && !f.isPreserved() {
			paths = append(paths, d.tree.ListUndeclaredSiblings(f.Path)...)
		}
	}
	for _, remnant := range d.tree.ListLeftoverFields() {
		if !slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.isPreserved() && !f.IsDefault() && f.Path.IsWithin(remnant) }) {
			paths = append(paths, remnant)
		}
	}
	return paths
}

// listCollectionsToClear returns the maps and lists from which the write would take the last
// entry, and has the apply leave them alone.
func (d *decision) listCollectionsToClear(h *drift.OwnershipTransfer) []field.Path {
	var hollows []field.Path
	for _, hollow := range d.tree.ListCollectionsToClear() {
		inside := func(path field.Path) bool { return path.IsWithin(hollow) }
		if slices.ContainsFunc(h.Remove, inside) && !slices.ContainsFunc(h.Keep, inside) {
			hollows, h.Release, h.Remove = append(hollows, hollow), append(h.Release, hollow), slices.DeleteFunc(h.Remove, inside)
		}
	}
	return hollows
}

func (d *decision) planOwnershipTransfer() drift.OwnershipTransfer {
	h := drift.OwnershipTransfer{Takeover: d.takeover, ServedVersions: d.ServedVersions, Remove: d.listFieldsToRemove()}
	for _, path := range d.comparison.Dropped {
		if isReplicas(path) && d.isAutoscaled() {
			h.Release = append(h.Release, path)
		} else {
			h.Remove = append(h.Remove, path)
		}
	}
	for _, f := range d.Findings {
		switch {
		case d.takeover && f.Path.IsWithin(lastApplied) && f.GitDigest == object.Absent:
			// It would go stale, and it holds a Secret's values in plain text.
			h.Remove = append(h.Remove, f.Path)
		case f.InDroppedItem:
		case f.isPreserved():
			h.Keep = append(h.Keep, f.Path)
		case f.GitDigest == object.Absent:
			h.Remove = append(h.Remove, f.Path)
		}
	}
	return h
}

func (d *decision) buildAdoption() *Adoption {
	adoption := &Adoption{}
	for _, f := range d.Findings {
		if f.Inherited && f.isPreserved() && !f.BuiltIn {
			adoption.Inherited = append(adoption.Inherited, f.Path)
		}
	}
	return adoption
}
