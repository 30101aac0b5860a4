package plan

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// Upgrade is what this build of Trueup renders from the revision that another build last applied.
type Upgrade struct {
	// Previous is empty if that revision is the present one, or cannot be rendered.
	Previous map[object.ID]object.Desired
}

// GetPrevious returns an object of the previous revision, or the zero value. It takes nil.
func (u *Upgrade) GetPrevious(id object.ID) object.Desired {
	if u == nil {
		return object.Desired{}
	}
	return u.Previous[id]
}

// RenderChange compares a sync's render with its last, to tell a removal from an accident.
type RenderChange struct {
	Last, Present inventory.Render
	// PlainDirs were read as plain manifests.
	PlainDirs []string
	// Upgrade is nil unless Last came from another build of Trueup.
	Upgrade *Upgrade
	Push    object.Digest
	// HadFailed is whether the sync's last status was Failed.
	HadFailed bool
	Now       time.Time
}

// MarkRemovals returns the first mark of each of the entries that Present lacks, in order.
func (c RenderChange) MarkRemovals(entries []*inventory.Entry) []inventory.Removal {
	sameInputs := c.Last.Inputs == c.Present.Inputs && (c.Last.Objects != c.Present.Objects || c.Present.Count < c.Last.Count)
	marks := make([]inventory.Removal, len(entries))
	for i, entry := range entries {
		marks[i] = inventory.Removal{Since: c.Now.UTC(), Push: c.Push, AfterFailure: c.HadFailed}
		marks[i].RenderChanged = sameInputs || c.Upgrade != nil && c.Upgrade.GetPrevious(entry.ID).Digest == ""
	}
	var unattributed []string
	for _, file := range c.Present.EmptyFiles {
		isNew, isAttributed := !slices.Contains(c.Last.EmptyFiles, file), false
		for i, entry := range entries {
			isOrigin := entry.File == file || strings.HasPrefix(entry.File, file+"/")
			// The file may have been moved, and have lost its content on the way.
			if isOrigin || isNew && haveSameStem(entry.File, file) {
				marks[i].EmptiedFiles, isAttributed = append(marks[i].EmptiedFiles, file), isAttributed || isOrigin
			}
		}
		// A plain manifest declares only its own objects. A patch, a chart's values or a remote's file can remove any.
		if isNew && !isAttributed && !slices.Contains(c.PlainDirs, path.Dir(file)) {
			unattributed = append(unattributed, file)
		}
	}
	for i, entry := range entries {
		// A generator replaces its object at every change of content.
		if entry.GetUnhashedName() == entry.Name {
			marks[i].EmptiedFiles = slices.Compact(slices.Sorted(slices.Values(append(marks[i].EmptiedFiles, unattributed...))))
		}
	}
	return marks
}

// FollowEmptiedFiles returns the emptied files of an earlier mark, with those that are the same files under a new path.
func (c RenderChange) FollowEmptiedFiles(emptied []string) []string {
	if len(emptied) == 0 {
		return emptied
	}
	for _, file := range c.Present.EmptyFiles {
		isMoved := slices.ContainsFunc(emptied, func(other string) bool { return haveSameStem(file, other) })
		if isMoved && !slices.Contains(c.Last.EmptyFiles, file) && !slices.Contains(emptied, file) {
			emptied = append(slices.Clip(emptied), file)
		}
	}
	return emptied
}

// haveSameStem compares the names of two files, without their directories and extensions.
func haveSameStem(a, b string) bool {
	return strings.TrimSuffix(path.Base(a), path.Ext(a)) == strings.TrimSuffix(path.Base(b), path.Ext(b))
}
