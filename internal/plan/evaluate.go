package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/field"
	"github.com/trueup-dev/trueup/internal/inventory"
	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/policy"
)

// Finding is a difference and what is done about it.
type Finding struct {
	drift.Difference
	Situation policy.Situation
	policy.Decision
	// Override is why the action is not simply the rule's.
	Override Override
	// New is whether this is standing drift that has not been reported yet.
	New bool
	// BackingOff is whether the overwrite waits out a fight.
	BackingOff bool
	// Sensitive is whether its values must not be shown.
	Sensitive bool
	// PendingAction is the action that Pause has turned into Detect.
	PendingAction policy.Action
	Pause         Pause
}

// Override is a reason that beats the rule.
type Override string

// The overrides.
const (
	OverrideChangedInGit       Override = "Git has now changed the field"
	OverrideExpired            Override = "its time is up"
	OverrideReclaimed          Override = "trueup reclaim asked for it"
	OverrideObjectReplaced     Override = "the object was replaced"
	OverrideExclusiveField     Override = "it cannot coexist with Git's value"
	OverrideItemDropped        Override = "Git dropped the item that held it"
	OverrideAgentField         Override = "the field is Trueup's own"
	OverrideWriteBlocked       Override = "the object cannot be written"
	OverrideExtendedAndChanged Override = "Git changed a list or map that holds entries added in the cluster"
)

// isPreserved reports whether the write leaves the live value alone.
func (f Finding) isPreserved() bool {
	return f.Action != policy.Overwrite || f.BackingOff
}

// evaluatePolicy gives each difference its action.
func (d *decision) evaluatePolicy() error {
	d.Blocked = d.Rejected || d.Pause != ""
	if len(d.comparison.Differences) == 0 && d.Pause == "" {
		return nil
	}
	rules, err := d.Policy.SelectRules(d.buildSubject())
	if err != nil {
		return err
	}
	for _, diff := range d.comparison.Differences {
		d.Findings = append(d.Findings, d.newFinding(diff, rules))
	}
	for i := range d.Findings {
		f := &d.Findings[i]
		if f.Action != policy.Overwrite && d.mustYield(f.Path) {
			f.Action, f.Override = policy.Overwrite, OverrideExclusiveField
		}
		d.Blocked = d.Blocked || f.Action == policy.Fail
	}
	if d.Pause != "" {
		d.detect()
	}
	// An overwrite that cannot be made leaves drift standing, and that is never silent.
	for i := range d.Findings {
		if f := &d.Findings[i]; d.Blocked && f.Action == policy.Overwrite {
			f.Action, f.Override, f.BackingOff = policy.Fail, OverrideWriteBlocked, false
		}
	}
	return nil
}

func (d *decision) newFinding(diff drift.Difference, rules policy.RuleSet) Finding {
	prior, hasPrior := d.findPriorDrift(diff.Path)
	sameValue := hasPrior && matches(prior.Live, diff.LiveDigest)
	gitMoved := hasPrior && !matches(prior.Git, diff.GitDigest)

	f := Finding{Difference: diff, Situation: policy.OnUpdate, Sensitive: d.IsSensitive()}
	f.Manager = cmp.Or(diff.Manager, policy.UnknownManager)
	extended := d.isExtension(f, prior, gitMoved)
	switch {
	case diff.Type == drift.Added:
		f.Situation = policy.OnAdded
	case d.adopting || sameValue && prior.Situation == policy.OnCreate:
		f.Situation = policy.OnCreate
	case extended:
		f.Situation, f.Type = policy.OnAdded, drift.Added
	}
	f.Decision = rules.Decide(policy.Request{Situation: f.Situation, Path: f.Path, Manager: f.Manager, Atomic: f.Atomic, Parts: f.Parts})
	if f.Inherited && f.Action != policy.Overwrite {
		f.Action, f.Until = policy.Ignore, policy.Until{}
	}

	switch {
	case f.Action == policy.Overwrite:
	case f.OwnedByAgent || isOwnLabel(f.Path):
		f.Action, f.Override = policy.Overwrite, OverrideAgentField
	case sameValue && slices.ContainsFunc(d.Reclaimed, prior.IsSameOccurrence):
		f.Action, f.Override = policy.Overwrite, OverrideReclaimed
	case f.InDroppedItem && f.Action == policy.Ignore:
	case f.InDroppedItem:
		f.Action, f.Override = policy.Overwrite, OverrideItemDropped
	case f.Until.GitChanges && sameValue && gitMoved:
		f.Action, f.Override = policy.Overwrite, OverrideChangedInGit
	case f.Until.After > 0 && sameValue && prior.Action != policy.Detect && !d.Now.Before(prior.Since.Add(f.Until.After)):
		f.Action, f.Override = policy.Overwrite, OverrideExpired
	case extended && f.Situation == policy.OnAdded && (gitMoved || f.Extension == drift.ExtendedBefore):
		f.Action, f.Override = policy.Fail, OverrideExtendedAndChanged
	}
	if resume := d.Backoff.GetRetryTime(f.Path); f.Action == policy.Overwrite && d.Now.Before(resume) {
		f.BackingOff = true
		d.requeueAt(resume)
	}
	return f
}

// isExtension reports whether a controller added entries to an atomic value of
// a custom resource. Once Git has changed the value, only the record can tell.
func (d *decision) isExtension(f Finding, prior inventory.Drift, gitMoved bool) bool {
	if !d.Desired.ID.IsCustomResource() || f.Type != drift.Changed || policy.ClassifyManager(f.Manager) == policy.Hand {
		return false
	}
	return f.Extension != drift.NotExtended || gitMoved && prior.Type == drift.Added && prior.Git != object.Absent
}

// A digest that was made with a lost key is empty, and gets the benefit of the doubt.
func matches(recorded, present object.Digest) bool {
	return recorded == "" || recorded == present
}

// findPriorDrift returns the standing drift at a field. An added list item becomes
// changed fields once Git declares it, so the item's record counts for them.
func (d *decision) findPriorDrift(path field.Path) (inventory.Drift, bool) {
	if d.Entry == nil || len(d.Entry.Drift) == 0 {
		return inventory.Drift{}, false
	}
	for size := len(path); size >= min(len(path), 1); size-- {
		i, found := slices.BinarySearchFunc(d.Entry.Drift, path[:size].String(), func(record inventory.Drift, text string) int {
			return strings.Compare(record.Path, text)
		})
		if !found {
			continue
		}
		record := d.Entry.Drift[i]
		if size < len(path) {
			record.Live = ""
		}
		return record, size == len(path) || record.Git == object.Absent
	}
	return inventory.Drift{}, false
}

// listFieldsToRemove are the live fields that must go for Git's value to be accepted.
func (d *decision) listFieldsToRemove() []field.Path {
	var paths []field.Path
	if d.Evict != nil {
		paths = append(paths, d.Evict)
	}
	for _, rival := range d.comparison.ExclusiveFields {
		withheld := slices.ContainsFunc(d.Findings, func(f Finding) bool {
			return f.isPreserved() && f.Type != drift.Added && f.Path.IsWithin(rival.ConflictsWith)
		})
		if !withheld {
			paths = append(paths, rival.Path)
		}
	}
	return paths
}

func (d *decision) mustYield(path field.Path) bool {
	return slices.ContainsFunc(d.listFieldsToRemove(), path.IsWithin)
}

func (d *decision) requeueAt(at time.Time) {
	if d.wakeAt.IsZero() || at.Before(d.wakeAt) {
		d.wakeAt = at
	}
}
