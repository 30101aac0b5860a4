package plan

import (
	"slices"
	"strings"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/object"
)

// ListEdits returns what a step changes for Git's sake, and so leaves out its
// findings. dryRun is the server's answer to the step's body, or nil.
func (o Object) ListEdits(step ObjectPlan, live object.Live, dryRun []byte) ([]drift.Edit, error) {
	sides := drift.CompareInput{ID: o.Desired.ID, Agent: o.Agent, Key: o.Key, Git: step.Body, DryRunRejected: dryRun == nil}
	var err error
	if sides.Live, err = object.Decode(live.JSON); err == nil && dryRun != nil {
		sides.DryRun, err = object.Decode(dryRun)
	}
	if err != nil {
		return nil, err
	}
	sides.Masker = o.newMasker(step.Body, sides.Live)
	tree, err := drift.NewTree(sides)
	if err != nil {
		return nil, err
	}
	edits := tree.ListEdits()
	for i, edit := range edits {
		// A value that never came from Git may be one that should not be shown.
		if !o.Entry.CameFromGit(edit.Path.String(), o.Key.DigestValue(edit.Old, true)) {
			edits[i].Old = nil
		}
	}
	for _, path := range slices.Concat(step.Removes, step.CollectionsToClear) {
		edits = append(edits, drift.Edit{Path: path, Type: drift.Removed})
	}
	edits = slices.DeleteFunc(edits, func(e drift.Edit) bool { return isOwnLabel(e.Path) || step.hasFindingOver(e.Path) })
	for _, f := range step.Findings {
		if f.ChangedInGit && !f.isPreserved() {
			edits = append(edits, drift.Edit{Path: f.Path, Type: drift.Changed, New: f.Git})
		}
	}
	slices.SortFunc(edits, func(a, b drift.Edit) int { return strings.Compare(a.Path.String(), b.Path.String()) })
	return slices.CompactFunc(edits, func(a, b drift.Edit) bool { return a.Path.String() == b.Path.String() }), nil
}

func (s ObjectPlan) hasFindingOver(path field.Path) bool {
	return slices.ContainsFunc(s.Findings, func(f Finding) bool { return path.IsWithin(f.Path) })
}
