package plan

import (
	"cmp"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
)

// MigrateEntry returns the object's entry with what format 1 lacks, and with its paths masked. That needs
// Git's object at the last write: Desired if it is unchanged, and else previous, which may be the zero value.
func (o Object) MigrateEntry(previous object.Desired) *inventory.Entry {
	entry := o.entry()
	entry.File = cmp.Or(o.Desired.File, previous.File)
	if len(entry.Fields) == 0 {
		return entry
	}
	entry.Mutated = []string{""}
	if entry.Desired == previous.Digest {
		o.Desired = previous
	}
	git, gitErr := o.BuildContent()
	baseline, baselineErr := entry.DecodeBaseline()
	if cmp.Or(gitErr, baselineErr) != nil {
		return entry
	}
	if entry.Desired == o.Desired.Digest {
		entry.JobSpec = o.Desired.JobSpec
	}
	masker := o.newMasker(git, nil)
	if tree, err := drift.NewTree(drift.CompareInput{ID: entry.ID, Agent: o.Agent, Key: o.Key, Git: git, Live: git, Baseline: baseline, Masker: masker}); err == nil && entry.Desired == o.Desired.Digest {
		entry.Mutated = tree.ListMutated(true)
	}
	if masker != nil {
		masked := drift.Baseline{}
		for path, digest := range baseline {
			masked[masker.Remask(path)] = digest
		}
		entry.Fields, entry.Drift = object.Encode(masked), remaskDrift(entry.Drift, masker)
	}
	return entry
}
