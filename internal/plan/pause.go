package plan

import (
	"slices"
	"time"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// Pause is why an object is only looked at. The zero value lets it be written.
type Pause string

// The pauses.
const (
	Observing Pause = "the sync only observes"
	Suspended Pause = "writing is suspended"
	Waiting   Pause = "Git's change to the object waits for others"
	Excluded  Pause = "the live object has Flux's mark reconcile: disabled or ssa: Ignore"
)

// detect turns what would be done about each new difference into a mere report.
func (d *decision) detect() {
	d.Pending = d.isBehindGit()
	if d.Pause == Observing && d.Pending {
		// With a baseline, Git's own change is no drift, but an observer wants to hear of it.
		d.Findings = append(d.Findings, newObjectFinding(drift.Changed, d.Desired.Digest))
	}
	for i := range d.Findings {
		f := &d.Findings[i]
		d.Pending = d.Pending || f.Action == policy.Overwrite || f.Action == policy.Fail
		prior, _ := d.findPriorDrift(f.Path)
		switch same := prior.Live == f.LiveDigest; {
		case f.Action == policy.Ignore, same && prior.Action == f.Action:
		case same && prior.Action == policy.Preserve && (f.Override == OverrideExpired || f.Override == OverrideChangedInGit):
			// Its record must stay, or its end would be forgotten.
			f.Action, f.Override, f.BackingOff = policy.Preserve, "", false
		default:
			f.PendingAction, f.Action, f.Pause, f.BackingOff = f.Action, policy.Detect, d.Pause, false
		}
	}
}

// awaitsWrite reports whether Git has changed since the agent last wrote the object, and a pause stands in the way.
func (d *decision) awaitsWrite() bool { return d.Pause != "" && !d.adopting && d.IsUnapplied() }

// isBehindGit goes by the cluster, as someone else may have applied Git's change.
func (d *decision) isBehindGit() bool {
	return d.awaitsWrite() && (len(d.comparison.Dropped) > 0 || slices.ContainsFunc(d.tree.ListEdits(), func(e drift.Edit) bool {
		return !isOwnLabel(e.Path) && !d.hasFindingOver(e.Path)
	}))
}

func newObjectFinding(change drift.Type, state object.Digest) Finding {
	f := NewDeletionFinding()
	f.Type, f.LiveDigest = change, state
	return f
}

// BuildMissingEntry records an object that does not exist, and may not be created now.
func (o Object) BuildMissingEntry(pause Pause, now time.Time) EntryUpdate {
	settled := EntryUpdate{Entry: o.entry(), Memo: Memo{Desired: o.Desired.Digest}}
	known := slices.ContainsFunc(settled.Entry.Drift, func(record inventory.Drift) bool { return record.Type == drift.Deleted })
	if known || pause == Suspended && !o.IsWritten() {
		return settled
	}
	f := newObjectFinding(drift.Deleted, object.Absent)
	f.PendingAction, f.Action, f.Pause = f.Action, policy.Detect, pause
	settled.NewFindings = []Finding{f}
	settled.Entry.Live, settled.Entry.Drift = "", []inventory.Drift{{
		Type: f.Type, Manager: f.Manager, Situation: f.Situation, Action: f.Action, Live: f.LiveDigest, Since: now.UTC().Truncate(time.Millisecond),
	}}
	return settled
}
