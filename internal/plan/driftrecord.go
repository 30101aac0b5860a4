package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// recordDrift works out which drift stands, which of it is news, and which has ended.
func (d *decision) recordDrift() {
	present := map[string]bool{}
	for i := range d.Findings {
		f := &d.Findings[i]
		present[f.Path.String()] = true
		for size := range f.Path {
			if f.Path[size].IsItem() {
				present[f.Path[:size+1].String()] = true
			}
		}
		prior, hasPrior := d.findPriorDrift(f.Path)
		switch {
		case f.Action == policy.Overwrite:
			// An end that has come must not be forgotten while the overwrite waits.
			if hasPrior && prior.Path == f.Path.String() && f.Override != "" && f.BackingOff {
				d.standing = append(d.standing, prior)
			}
		case f.Action != policy.Ignore || needsRecord(*f):
			d.standing = append(d.standing, d.buildDriftRecord(f, prior, hasPrior))
		}
	}
	slices.SortFunc(d.standing, func(a, b inventory.Drift) int { return strings.Compare(a.Path, b.Path) })

	if d.Entry != nil {
		for _, prior := range d.Entry.Drift {
			if !present[prior.Path] && prior.Action != policy.Ignore {
				d.Resolved = append(d.Resolved, prior)
			}
		}
	}
}

// An ignored difference is found afresh each time, unless its situation
// depends on how it began.
func needsRecord(f Finding) bool {
	extension := f.Type == drift.Added && f.GitDigest != object.Absent
	return !f.BuiltIn && (f.Situation == policy.OnCreate || extension)
}

func (d *decision) buildDriftRecord(f *Finding, prior inventory.Drift, hasPrior bool) inventory.Drift {
	record := inventory.Drift{
		Path: f.Path.String(), Type: f.Type, Manager: f.Manager, Situation: f.Situation, Action: f.Action,
		Live: f.LiveDigest, Git: f.GitDigest, Since: d.Now.UTC().Truncate(time.Millisecond),
	}
	sameValue := hasPrior && matches(prior.Live, f.LiveDigest)
	// The time for which a value is preserved begins when it first is.
	if sameValue && (prior.Action != policy.Detect || f.Action != policy.Preserve) {
		record.Since = prior.Since
	}
	if f.Override == OverrideExtendedAndChanged || d.Blocked && sameValue {
		record.Git = prior.Git
	}
	f.New = f.Action != policy.Ignore && (!sameValue || prior.Action != f.Action || prior.Type != f.Type || prior.Path != record.Path)
	if end := record.Since.Add(f.Until.After); f.Until.After > 0 && end.After(d.Now) {
		d.requeueAt(end)
	}
	// Were this lost in a crash after the write, the value would count as
	// onUpdate, which may well overwrite it.
	if f.Situation == policy.OnCreate && !sameValue && !d.Blocked {
		d.StoreFirst = true
	}
	return record
}
